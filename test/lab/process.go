package lab

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// process is a child that cannot outlive the test binary, even when that is killed.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

// startProcess arranges that, unless cmd has a parent-death signal of its own.
func startProcess(cmd *exec.Cmd) (*process, error) {
	if cmd.SysProcAttr == nil {
		// The scheduler shares the processors out by session, and each backend of the tests beside a guest has its own.
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The signal comes when the thread that forked ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", cmd.Args[0], err)
	}
	return p, nil
}

func (p *process) wait() error {
	<-p.exited
	return p.err
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only when it has already exited
	<-p.exited
}

// runOnHost runs a command in dir. Its output is part of the error when it fails.
func runOnHost(dir, name string, args ...string) error {
	var output strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	p, err := startProcess(cmd)
	if err != nil {
		return err
	}
	if err := p.wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, tail(output.String()))
	}
	return nil
}

// tail returns the end of a log, which is where its failure is.
func tail(log string) string {
	const keep = 60
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}
