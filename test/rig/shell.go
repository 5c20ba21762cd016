package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Read returns a file's content.
func Read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return string(data)
}

// Write creates or overwrites a file, and the directories above it.
func Write(t testing.TB, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
}

// Policy writes the default policy file.
func Policy(t testing.TB, text string) { Write(t, "/etc/pghuge/pghuge.toml", text) }

// Sh runs a script with arguments and returns its trimmed output.
func Sh(t testing.TB, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = "/"
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", script, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Run is a pghuge that has been started.
type Run struct {
	*exec.Cmd
	t              testing.TB
	stdout, stderr strings.Builder
}

// Command prepares `pghuge --json args`, behind the words of a wrapper if there is one.
func Command(t testing.TB, wrapper []string, args ...string) *Run {
	words := append(append(wrapper, "pghuge", "--json"), args...)
	r := &Run{Cmd: exec.Command(words[0], words[1:]...), t: t}
	r.Dir, r.Stdout, r.Stderr = "/", &r.stdout, &r.stderr
	return r
}

// Report starts the run if need be, waits for it and reads its output.
func (r *Run) Report() Report {
	r.t.Helper()
	if r.Process == nil {
		Must(r.t, r.Start())
	}
	if err := r.Wait(); !errors.As(err, new(*exec.ExitError)) {
		Must(r.t, err)
	}
	return ParseReport(r.t, r.ProcessState.ExitCode(), r.stdout.String(), r.stderr.String())
}

// Kill ends the run with SIGKILL, and waits until it is gone. One that has ended by itself is no error.
func (r *Run) Kill() {
	r.t.Helper()
	Must(r.t, r.Process.Kill())
	_ = r.Wait() // it reports the signal
}

// Pghuge runs the built binary with --json.
func Pghuge(t testing.TB, args ...string) Report {
	t.Helper()
	return Command(t, nil, args...).Report()
}

// Text runs the built binary without --json.
func Text(t testing.TB, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	cmd := exec.Command("pghuge", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", &out, &errOut
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Must(t, err)
	}
	return cmd.ProcessState.ExitCode(), out.String(), errOut.String()
}

// ReadOnly makes a directory read-only, for root too, until restore is called or the test ends.
func ReadOnly(t testing.TB, dir string) (restore func()) {
	t.Helper()
	Sh(t, `mount --bind "$1" "$1"; mount -o remount,bind,ro "$1"`, dir)
	restore = sync.OnceFunc(func() { Sh(t, `umount "$1"`, dir) })
	t.Cleanup(restore)
	return restore
}

// Await waits for a condition. Its limit is there to end a hang, not to measure anything.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	began := time.Now()
	for !done() {
		waited := time.Since(began)
		if waited > 2*time.Minute {
			t.Fatal("still waiting until " + what)
		}
		// Asking often for long would take the processor from what is awaited.
		time.Sleep(min(5*time.Millisecond+waited/20, 50*time.Millisecond))
	}
}
