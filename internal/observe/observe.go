// Package observe reads a host into facts, which are plain data. It changes nothing.
package observe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/policies"
)

// Host is the machine to observe.
type Host struct {
	postgres.Host
	// HookCommand is the words with which a unit would run this pghuge.
	HookCommand []string
}

// Look says how closely to observe.
type Look struct {
	// Rehearse checks whether the chosen clusters could be started again.
	Rehearse bool
	// Assess logs in to them, to see what else a restart would do.
	Assess bool
	// Only, if set, is the one data directory to do either for, and to measure anew.
	Only string
	// Reuse takes what postgres has answered before, where nothing that it read has changed.
	Reuse bool
	// NoLoader leaves the boot loader unread.
	NoLoader bool
	// Past are steps that may have to be undone.
	Past []actions.Past
	// Measured are clusters from a moment ago. They are looked for again, and keep their measurements.
	Measured []*postgres.Cluster
}

const answersDir = "/run/pghuge-answers"

// Facts reads the host.
func (h Host) Facts(ctx context.Context, o policies.Options, past *history.History, l Look) (policies.Facts, error) {
	f := policies.Facts{
		State: past.State, StateRebuilt: past.Rebuilt, Stopped: past.LeftStopped(), Running: past.Running(),
		Debts: h.debts(past),
	}
	if l.Reuse && (os.Geteuid() == 0 || h.Root.Dir != "") {
		h.Answers.Dir = answersDir
	}
	query := o.Query(f.State)
	for _, instance := range slices.Concat(f.Stopped, actions.Instances(l.Past)) {
		query.Known = append(query.Known, instance.Known())
	}
	measured := map[string]postgres.Need{}
	for _, c := range l.Measured {
		query.Known, measured[c.DataDir] = append(query.Known, c.Known()), c.Need
	}
	// The pools and the servers' mappings must be of one moment, or a server that is just starting counts as a stranger.
	for tries, steady := 0, false; !steady && tries < 5; tries++ {
		var err error
		if f.Kernel, err = kernel.Read(h.Root); err != nil {
			return f, err
		}
		if f.Found, err = h.Discover(ctx, query); err != nil {
			return f, err
		}
		again, _ := kernel.ReadPools(h.Root)
		steady = slices.EqualFunc(f.Kernel.Pools, again, func(a, b kernel.Pool) bool { return a.Held() == b.Held() })
	}

	delete(measured, l.Only)
	chosen := func(c *postgres.Cluster) bool {
		selected, _ := o.Flags.Selects(f.Found, c)
		return c.DataDir == l.Only || selected && l.Only == ""
	}
	var tasks []func()
	for _, c := range f.Clusters {
		if selected, _ := o.Flags.Selects(f.Found, c); selected && o.Flags.BinDir != "" {
			c.BinDir = o.Flags.BinDir
		}
		h.ReadConfig(c)
		c.Need = measured[c.DataDir]
		tasks = append(tasks, func() { h.Inspect(ctx, c, f.Kernel.Pools) })
		if l.Rehearse && chosen(c) {
			asked := o.AskedPageSize(f.Found, c)
			if asked == f.Kernel.DefaultSize || asked == c.PageSize || c.Version < 14 {
				asked = 0
			}
			tasks = append(tasks, func() { c.Restart = h.Rehearse(ctx, c, asked) })
		}
		// A primary's restart can stop its standbys.
		follows := c.Replication.Standby && slices.ContainsFunc(f.Clusters, func(other *postgres.Cluster) bool {
			return other.Replication.SystemID == c.Replication.SystemID && !other.Replication.Standby && chosen(other)
		})
		if l.Assess && (chosen(c) || follows) {
			tasks = append(tasks, func() { c.Impact = h.Assess(ctx, c) })
		}
	}
	var poolers map[string]pgbouncer.Survey
	if l.Assess && l.Only == "" && !o.Policy.NoHold {
		tasks = append(tasks, func() { poolers = h.poolers(ctx, f.Found, chosen) })
	}
	inParallel(append(tasks, func() { h.surroundings(ctx, &f, l) }))
	for _, c := range f.Clusters {
		if _, earlier := measured[c.DataDir]; !earlier {
			h.Doubt(c)
		}
	}
	h.follow(&f, past)
	f.Poolers, f.System.CommandErrs = poolers, h.commandErrs(o.Policy)
	f.Timer, f.Now = h.Timer(ctx), h.Now()
	return f, context.Cause(ctx)
}

// follow looks for the managed clusters that are not where they were. From here on, past knows those that have moved.
func (h Host) follow(f *policies.Facts, past *history.History) {
	volumes := postgres.ReadVolumes(h.Host)
	f.Absent = map[string]postgres.Absence{}
	for _, c := range f.Clusters {
		c.Volume = volumes.Of(c.DataDir)
	}
	for _, m := range f.State.Clusters {
		if !slices.ContainsFunc(f.Clusters, func(c *postgres.Cluster) bool { return c.DataDir == m.DataDir }) {
			f.Absent[m.DataDir] = postgres.Absent(h.Host, m.Known, m.Identity.Volume, volumes)
		}
	}
	policies.Follow(f)
	past.State = f.State
}

// Busy says what a server is in the middle of, or is "". It is quick enough to ask every second.
func (h Host) Busy(ctx context.Context, i postgres.Instance) string {
	var clauses []string
	for _, work := range h.Assess(ctx, h.Cluster(i)).Busy {
		clauses = append(clauses, work.What)
	}
	return strings.Join(clauses, "; ")
}

// surroundings reads all that is not a cluster or a pool.
func (h Host) surroundings(ctx context.Context, f *policies.Facts, l Look) {
	if !l.NoLoader {
		f.Boot = bootloader.Read(ctx, h.Root, h.Run, f.Kernel.DefaultSize)
	}
	f.Sysctl, f.Platform = kernel.ReadAssignments(h.Root), kernel.ReadPlatform(h.Root)
	f.Files = map[string]policies.File{}
	for _, path := range policies.FilesToRead(*f, l.Past) {
		content, err := actions.ReadContent(h.Root, path)
		f.Files[path] = policies.File{Content: content, NoDir: !h.Root.Exists(filepath.Dir(path)), Err: err}
	}

	units := systemd.ReadIndex(h.Root)
	f.System = policies.System{
		Systemd: h.Systemd != nil, Guard: units.Enabled("pghuge-guard.service"), TooEarly: map[string]bool{},
		LeakyInitramfs: kernel.UsesDracut(h.Root) && !h.Root.Exists("/usr/lib/dracut/modules.d/99pghuge"),
	}
	f.System.HookCommand, f.System.HookErr = h.quotedHookCommand()
	f.Safeguards = policies.Safeguards{
		Hooked: map[string]bool{}, Overcommit: map[size.PageSize]size.Pages{},
		BootService: h.Systemd != nil && units.Enabled("pghuge.service"),
	}
	for _, pool := range f.Kernel.Pools {
		f.Safeguards.Overcommit[pool.Size] = kernel.ReadOvercommit(h.Root, pool.Size)
	}
	caller := kernel.ReadCgroups(h.Root, "self").Service()
	for _, c := range f.Clusters {
		program := policies.HookProgram(*f, c.Unit)
		f.Safeguards.Hooked[c.Unit] = program != "" && h.Root.Exists(program)
		if h.Systemd != nil && c.Server != nil {
			f.System.TooEarly[c.Unit] = systemd.TooEarly(ctx, h.Systemd, c.Service, caller)
		}
	}
}

// quotedHookCommand is for a unit file. Root will run it at every start, so nobody else may be able to replace it.
func (h Host) quotedHookCommand() (words []string, err error) {
	program := h.HookCommand[0]
	for _, dir := range []string{"/tmp/", "/var/tmp/", "/run/", "/dev/shm/"} {
		if strings.HasPrefix(program, dir) {
			return nil, fmt.Errorf("%s is in a temporary directory", program)
		}
	}
	for _, word := range h.HookCommand {
		quoted, ok := systemd.Quote(word)
		if !ok || word == "" {
			return nil, fmt.Errorf("a unit file cannot hold the path %q", word)
		}
		words = append(words, quoted)
	}
	return words, h.Root.Trusted(program)
}

// inParallel runs tasks, a few at a time. A task's panic becomes the caller's, which turns it into an exit code.
func inParallel(tasks []func()) {
	var group sync.WaitGroup
	slots, panics := make(chan struct{}, min(2*runtime.NumCPU(), 16)), make(chan string, len(tasks))
	for _, task := range tasks {
		slots <- struct{}{}
		group.Go(func() {
			defer func() {
				if value := recover(); value != nil {
					panics <- fmt.Sprintf("%v\n%s", value, debug.Stack())
				}
				<-slots
			}()
			task()
		})
	}
	if group.Wait(); len(panics) > 0 {
		panic(<-panics)
	}
}
