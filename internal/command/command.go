// Package command runs other programs: as the right user, with a clean
// environment, within a time limit, and never through a shell's word splitting.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	searchPath     = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	defaultTimeout = 20 * time.Second
	maxOutput      = 4 << 20
)

// Spec is one program run.
type Spec struct {
	// Args starts with an absolute path, or a name in the system's directories.
	Args []string
	// User runs it; nil is this process's own user.
	User *safefile.User
	// Env is added to an environment that holds only PATH.
	Env []string
	// Timeout is 20 seconds if zero.
	Timeout time.Duration
	// Output, if set, takes stdout and stderr, also those of a daemon that the program leaves behind.
	Output *os.File
	// Place, if set, is called with the new process before the program starts in it.
	Place func(pid int) error
	// Companion, if set, lets the program outlive this process. Place is then called once it has started.
	Companion *Companion
}

// Companion is a program that reads Input, shows as Name, and prints nowhere.
type Companion struct {
	Name  string
	Input *os.File
}

// Result is what a program printed.
type Result struct{ Stdout, Stderr string }

// Runner runs programs. An exit status other than 0 is an error, and the Result is still filled in.
type Runner interface {
	Run(ctx context.Context, spec Spec) (Result, error)
}

// ErrTimeout marks a program that was ended because it did not finish.
var ErrTimeout = errors.New("no answer")

// Find returns the path of a program in the system's directories, or "".
// The caller's PATH is not searched: it may hold directories that others can write.
func Find(root safefile.Root, name string) string {
	for _, dir := range filepath.SplitList(searchPath) {
		if path := filepath.Join(dir, name); root.Exists(path) {
			return path
		}
	}
	return ""
}

// Trusted finds a program that an operator has named, and fails unless root may run it.
func Trusted(root safefile.Root, name string) (path string, err error) {
	path = name
	if !filepath.IsAbs(name) {
		if path = Find(root, name); path == "" {
			return "", fmt.Errorf("%s is in none of %s", name, searchPath)
		}
	}
	if info, err := root.Stat(path); err != nil {
		return "", fmt.Errorf("there is no program %s", path)
	} else if !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return "", fmt.Errorf("%s is not an executable file", path)
	}
	return path, root.Trusted(path)
}

// Exec is the Runner that starts real processes.
type Exec struct{ Log hclog.Logger }

// Run implements Runner.
func (e Exec) Run(ctx context.Context, spec Spec) (Result, error) {
	name := filepath.Base(spec.Args[0])
	timeout := spec.Timeout
	if timeout == 0 {
		timeout = defaultTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w within %s", ErrTimeout, timeout))
	defer cancel()

	cmd, err := prepare(ctx, spec)
	if err != nil {
		return Result{}, fmt.Errorf("cannot run %s: %w", name, err)
	}
	var stdout, stderr capped
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if spec.Output != nil {
		cmd.Stdout = spec.Output
		cmd.Stderr = spec.Output
	}
	began := time.Now()
	if c := spec.Companion; c == nil {
		err = run(cmd, spec.Place)
	} else {
		cmd.Args[0] = c.Name
		cmd.Stdin = c.Input
		cmd.Stdout = nil
		cmd.Stderr = nil
		cmd.SysProcAttr.Pdeathsig = 0
		if err = cmd.Start(); err == nil {
			err = errors.Join(spec.Place(cmd.Process.Pid), cmd.Wait())
		}
	}
	// Arguments stay out of the log: a server's options can hold a password.
	e.Log.Debug("ran", "program", spec.Args[0], "took", time.Since(began), "error", err)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return Result{stdout.buffer.String(), stderr.buffer.String()}, err
}

func prepare(ctx context.Context, spec Spec) (*exec.Cmd, error) {
	args := append([]string(nil), spec.Args...)
	if !filepath.IsAbs(args[0]) {
		args[0] = Find(safefile.Root{}, args[0])
		if args[0] == "" {
			return nil, errors.New("it is not installed")
		}
	}
	if spec.Place != nil && spec.Companion == nil {
		args = append([]string{"/bin/sh", "-c", `read -r _ && exec "$@" </dev/null`, "sh"}, args...)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = "/"
	cmd.Env = append([]string{"PATH=" + searchPath}, spec.Env...)
	// Its own session keeps the program from our terminal and from the terminal's signals.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	if u := spec.User; u != nil && u.UID != os.Geteuid() {
		if os.Geteuid() != 0 {
			return nil, fmt.Errorf("only root can act as user %s: %w", u.Name, os.ErrPermission)
		}
		credential := &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
		for _, gid := range u.Groups {
			credential.Groups = append(credential.Groups, uint32(gid))
		}
		cmd.SysProcAttr.Credential = credential
	}
	return cmd, nil
}

func run(cmd *exec.Cmd, place func(pid int) error) error {
	if place == nil {
		return cmd.Run()
	}
	gate, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err = place(cmd.Process.Pid); err == nil {
		_, err = gate.Write([]byte("\n"))
	}
	return errors.Join(err, gate.Close(), cmd.Wait())
}

// Explain adds the last lines that a failed program printed to its error.
func (r Result) Explain(err error) error {
	lines := strings.Split(strings.TrimSpace(r.Stdout+r.Stderr), "\n")
	if err == nil || lines[0] == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, strings.Join(lines[max(0, len(lines)-3):], "; "))
}

// capped keeps the start of a stream, so that a chatty program cannot fill our memory.
type capped struct{ buffer bytes.Buffer }

func (c *capped) Write(p []byte) (int, error) {
	c.buffer.Write(p[:min(len(p), maxOutput-c.buffer.Len())])
	return len(p), nil
}
