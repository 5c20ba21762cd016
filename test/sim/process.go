package sim

import (
	"context"
	"io"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Journal is pghuge's own directory.
const Journal = "/var/lib/pghuge"

// Seams is all that a run of pghuge sees of a host.
type Seams struct {
	Root           safefile.Root
	Runner         command.Runner
	Systemd        systemd.Manager
	SQL            sql.StandIn
	Executable     string
	Stdout, Stderr io.Writer
}

// Program is pghuge, and returns its exit code. The host runs it too, for the start hook and at boot.
type Program func(ctx context.Context, seams Seams, args []string) int

// Process is one run of pghuge.
type Process struct {
	Args []string
	// Code is -1 after a crash.
	Code           int
	Stdout, Stderr string
	// Events is what it did and set off, with that of the hooks that ran meanwhile.
	Events []Event
	Fault  Fault
	// Struck says where the fault struck, and is "" if the run ended before that.
	Struck string

	host   *Host
	parent *Process
	// moments counts the chances that the fault has had.
	moments        int
	killed, exited atomic.Bool
	ended          chan struct{}
}

// EventKind is what an Event tells of.
type EventKind string

// The kinds.
const (
	Wrote         EventKind = "wrote"
	Resized       EventKind = "resized"
	Stopped       EventKind = "stopped"
	Started       EventKind = "started"
	FailedToStart EventKind = "failed to start"
)

// Event is one change of the host.
type Event struct {
	Kind EventKind
	// Path is for Wrote, which covers a removal too.
	Path string
	// From and To are the pool's counts for Resized, with Held pages in use.
	From, To, Held int
	// Cluster is for the others. Leader says that it led its Patroni cluster when it was stopped.
	Cluster *Cluster
	Leader  bool
	// These are for Stopped too: what it was at, what was known to keep it from starting, and the standbys that streamed.
	Work        Work
	Foreseeable Defect
	Streaming   []*Cluster
	// LastResort is for Started.
	LastResort bool
}

func (h *Host) record(e Event) {
	for p := h.current; p != nil; p = p.parent {
		p.Events = append(p.Events, e)
	}
}

// Pghuge runs one command to its end.
func (h *Host) Pghuge(fault Fault, args ...string) *Process {
	p := &Process{Args: args, Code: -1, Fault: fault, host: h, parent: h.current, ended: make(chan struct{})}
	h.current = p
	run := func() {
		stdout := &output{process: p}
		stderr := &output{process: p}
		seams := Seams{
			Root: safefile.Root{Dir: h.dir, Around: p.around}, Runner: p, SQL: p.sql, Executable: executable,
			Stdout: stdout, Stderr: stderr,
		}
		if h.Spec.Systemd {
			seams.Systemd = manager{p}
		}
		var running sync.WaitGroup
		running.Go(func() { p.Code = h.program(context.Background(), seams, args) })
		running.Wait()
		p.exited.Store(true)
		close(p.ended)
		p.Stdout = stdout.String()
		p.Stderr = stderr.String()
		h.current = p.parent
		if p.killed.Load() {
			h.remove("/run/pghuge") // the kernel would drop its locks
		}
		if p.killed.Load() && fault.WatchdogToo {
			h.watchdogs = nil
		}
	}
	if p.parent == nil && h.Watch != nil {
		h.Watch(p, run)
	} else {
		run()
	}
	return p
}

// live ends the goroutine of a killed process, so that none of its deferred calls reaches the host.
func (p *Process) live() {
	if p.killed.Load() {
		runtime.Goexit()
	}
}

func (p *Process) around(path string, change func() error) error {
	if strings.HasPrefix(path, "/sys/fs/cgroup/") {
		return nil // the watchdog moves
	}
	if strings.HasPrefix(path, "/sys/") || strings.HasPrefix(path, "/proc/") {
		return p.change(Resize, path, func() error {
			defer p.host.poked(path)
			return change()
		})
	}
	return p.change(Write, path, func() error {
		err := change()
		if err == nil {
			p.host.record(Event{Kind: Wrote, Path: path})
		}
		return err
	})
}

// output is a process's stdout or stderr.
type output struct {
	process *Process
	mutex   sync.Mutex
	text    strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	if o.process.exited.Load() {
		runtime.Goexit() // a kill leaves the goroutine that reports progress
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.String()
}
