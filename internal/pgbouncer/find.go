// Package pgbouncer finds the databases of this host's PgBouncers that lead to a server, and pauses and resumes them.
package pgbouncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Process is one PgBouncer. Those that share a port are several.
type Process struct {
	PID int `json:"pid"`
	// Started tells it from a later process with the same number, which has none of its pauses.
	Started string        `json:"started"`
	User    safefile.User `json:"user"`
	Socket  string        `json:"socket"`
}

func (p Process) String() string { return fmt.Sprintf("PgBouncer %d", p.PID) }

// Runs reports whether it is still there.
func (p Process) Runs(root safefile.Root) bool {
	return started(root, p.PID) == p.Started && p.Started != ""
}

// Pause is the databases of one PgBouncer that pghuge pauses.
type Pause struct {
	Process
	Databases []string `json:"databases"`
}

func (p Pause) String() string {
	const most = 10
	names := strings.Join(p.Databases[:min(len(p.Databases), most)], ", ")
	if len(p.Databases) > most {
		names += fmt.Sprintf(" and %d more", len(p.Databases)-most)
	}
	return fmt.Sprintf("%s in %s", names, p.Process)
}

// Survey is what leads to one server.
type Survey struct {
	// Pauses leaves out the databases that someone else has paused.
	Pauses []Pause
	// Unreachable has an error for each PgBouncer that could not be asked.
	Unreachable []error
}

// Search says where to look.
type Search struct {
	Root safefile.Root
	// PIDs are the processes that are called pgbouncer.
	PIDs       []int
	Postmaster int
	// Databases are the server's own. A fallback entry, "*", lists one only while it is in use, unless it is named.
	Databases []string
}

// Look changes nothing, if no Databases are given.
func (s Search) Look(ctx context.Context) Survey {
	hold, unreachable := s.Open(ctx)
	defer hold.Close()
	return Survey{hold.Pauses(), unreachable}
}

// Open logs in to each PgBouncer that leads to the server, and pauses nothing yet.
func (s Search) Open(ctx context.Context) (hold *Hold, unreachable []error) {
	hold = &Hold{root: s.Root}
	proc, err := procfs.NewFS(s.Root.Path("/proc"))
	if len(s.PIDs) == 0 || err != nil {
		return hold, nil
	}
	all := readSockets(proc)
	var server listeners
	if postmaster, err := proc.Proc(s.Postmaster); err == nil {
		server, _ = all.of(postmaster)
	}
	poolers, errs := make([]*pooler, len(s.PIDs)), make([]error, len(s.PIDs))
	var group sync.WaitGroup
	for i, pid := range s.PIDs {
		group.Go(func() { poolers[i], errs[i] = s.open(ctx, proc, all, pid, server) })
	}
	group.Wait()
	for i, p := range poolers {
		switch {
		case errs[i] == nil && len(p.Databases) > 0:
			hold.poolers = append(hold.poolers, p)
			continue
		case errs[i] != nil && p.Runs(s.Root):
			unreachable = append(unreachable, fmt.Errorf("%s cannot be reached: %w", p.Process, errs[i]))
		}
		p.close()
	}
	return hold, unreachable
}

func (s Search) open(ctx context.Context, proc procfs.FS, all sockets, pid int, server listeners) (*pooler, error) {
	p := &pooler{Pause: Pause{Process: Process{PID: pid, Started: started(s.Root, pid)}}}
	process, err := proc.Proc(pid)
	if err != nil {
		return p, err
	}
	var alive bool
	if p.User, alive = kernel.ReadStatus(s.Root, pid).User(); !alive {
		return p, errors.New("it has ended")
	}
	own, err := all.of(process)
	if err != nil {
		return p, errors.New("only root can see its sockets")
	} else if len(own.paths) == 0 {
		return p, errors.New("it has no Unix socket on this host")
	}
	p.Socket = own.paths[0]
	if p.console, err = connect(ctx, s.Root, p.Process); err != nil {
		return p, err
	}
	if peer := p.console.peer(); peer != pid && slices.Contains(s.PIDs, peer) {
		return p, fmt.Errorf("its socket %s leads to process %d", p.Socket, peer)
	}

	rows, err := p.console.show("DATABASES", "")
	unlisted := slices.DeleteFunc(slices.Clone(s.Databases), func(name string) bool {
		return slices.ContainsFunc(rows, func(r row) bool { return r["name"] == name })
	})
	if err == nil && len(unlisted) > 0 {
		// To a database that has no connections, this does nothing but list it.
		rows, err = p.console.show("DATABASES", "RECONNECT", unlisted...)
	}
	p.Databases = p.leadingTo(ctx, s.Root.As(&p.User), rows, server)
	return p, err
}

// leadingTo picks the databases that are not paused, and of whose hosts one is the server.
func (p *pooler) leadingTo(ctx context.Context, files safefile.Root, rows []row, server listeners) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	known := map[[2]string]bool{}
	for _, r := range rows {
		// Without a host, PgBouncer looks for the server's socket beside its own.
		target := [2]string{cmp.Or(r["host"], filepath.Dir(p.Socket)), r["port"]}
		if _, asked := known[target]; !asked {
			known[target] = slices.ContainsFunc(strings.Split(target[0], ","), func(host string) bool {
				return server.reachedBy(ctx, files, strings.TrimSpace(host), target[1])
			})
		}
		if known[target] && r["name"] != "pgbouncer" && r.count("paused") == 0 {
			names = append(names, r["name"])
		}
	}
	return names
}

// started is "" for a process that has ended.
func started(root safefile.Root, pid int) string {
	proc, err := procfs.NewFS(root.Path("/proc"))
	if err != nil {
		return ""
	}
	process, err := proc.Proc(pid)
	if err != nil {
		return ""
	}
	stat, err := process.Stat()
	if err != nil || stat.State == "Z" {
		return ""
	}
	return fmt.Sprint(root.Text("/proc/sys/kernel/random/boot_id"), " ", stat.Starttime)
}
