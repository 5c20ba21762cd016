// Package observe reads a host into facts, which are plain data. It changes nothing.
package observe

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/pghuge/pghuge/policies/config"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/postgres/measure"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/policies"
)

// Observer reads a machine.
type Observer struct {
	machine.Host
	// HookCommand is the words with which a unit would run this pghuge.
	HookCommand []string
}

// Options says how closely to observe.
type Options struct {
	// StartCheck checks whether the chosen clusters could be started again.
	StartCheck bool
	// Activity logs in to them, to see what else a restart would do.
	Activity bool
	// Changes compares each running server with its next start. Activity implies it for the chosen clusters.
	Changes bool
	// Only, if set, is the one data directory to do either for, and to measure anew.
	Only string
	// Reuse takes what postgres has answered before, where nothing that it read has changed.
	Reuse bool
	// NoLoader leaves the boot loader unread.
	NoLoader bool
	// Past are steps that may have to be undone.
	Past []actions.Past
	// Measured are clusters from a moment ago. They are looked for again, and keep their measurements.
	Measured []*cluster.Cluster
}

const probeCacheDir = "/run/pghuge-answers"

// Facts reads the host.
func (h Observer) Facts(ctx context.Context, o config.Options, past *history.History, l Options) (policies.Facts, error) {
	f := policies.Facts{
		State: past.State, StateRebuilt: past.Rebuilt, Stopped: past.LeftStopped(), Running: past.Running(),
		Outages: h.outages(past),
	}
	query := o.Query(f.State)
	for _, instance := range slices.Concat(f.Stopped, actions.Instances(l.Past)) {
		query.Known = append(query.Known, instance.Known())
	}
	routes := map[string]cluster.Route{}
	measured := map[string]cluster.Need{}
	for _, c := range l.Measured {
		query.Known = append(query.Known, c.Known())
		measured[c.DataDir] = c.Need
		routes[c.DataDir] = c.Route
	}
	delete(measured, l.Only)

	processes, err := h.discover(ctx, &f, query)
	if err != nil {
		return f, err
	}
	s := survey{Host: h.Host, look: l, options: o, found: f.Found, kernel: f.Kernel, processes: processes, loaded: past.Loaded()}
	var tasks []func()
	for _, c := range f.Clusters {
		c.Route = routes[c.DataDir]
		if selected, _ := o.Flags.Selects(f.Found, c); selected && o.Flags.BinDir != "" {
			c.BinDir = o.Flags.BinDir
		}
		configfiles.Load(h.Host, c)
		c.Need = measured[c.DataDir]
		tasks = append(tasks, s.tasks(ctx, c)...)
	}
	if (l.Activity || l.Changes) && l.Only == "" { // just before a stop, the plan's login has to work
		h.findLogins(ctx, f.Clusters, s)
	}
	var poolers map[string]pgbouncer.Survey
	if l.Activity && l.Only == "" && !o.Policy.NoHold {
		tasks = append(tasks, func() { poolers = h.poolers(ctx, f.Found, s.chosen) })
	}
	inParallel(append(tasks, func() { h.surroundings(ctx, &f, l) }))

	for _, c := range f.Clusters {
		if _, earlier := measured[c.DataDir]; !earlier {
			measure.CompareWithRunning(h.Host, c)
		}
	}
	h.follow(&f, past)
	f.Poolers = poolers
	f.System.CommandErrs = h.commandErrs(o.Policy)
	f.Timer = h.Timer(ctx)
	f.Now = h.Now()
	return f, context.Cause(ctx)
}

// discover reads the kernel and finds the clusters. The pools and the servers' mappings must be of one moment,
// or the pages of a server that is just starting would count as another user's.
func (h Observer) discover(ctx context.Context, f *policies.Facts, query cluster.Query) (processes proc.Table, err error) {
	const mostTries = 5
	for range mostTries {
		if f.Kernel, err = kernel.Read(h.Root); err != nil {
			return nil, err
		}
		if f.Found, processes, err = launchers.Discover(ctx, h.Host, query); err != nil {
			return nil, err
		}
		again, _ := kernel.ReadPools(h.Root) // a failure shows as a difference, and then in the next try
		if slices.EqualFunc(f.Kernel.Pools, again, func(a, b kernel.Pool) bool { return a.Held() == b.Held() }) {
			break
		}
	}
	return processes, nil
}

// follow looks for the managed clusters that are not where they were, and gives past the state with their new places.
func (h Observer) follow(f *policies.Facts, past *history.History) {
	volumes := discover.ReadVolumes(h.Host)
	f.Absent = map[string]cluster.Absence{}
	for _, c := range f.Clusters {
		c.Volume = volumes.Of(c.DataDir)
	}
	for _, m := range f.State.Clusters {
		if !slices.ContainsFunc(f.Clusters, func(c *cluster.Cluster) bool { return c.DataDir == m.DataDir }) {
			f.Absent[m.DataDir] = discover.Absent(h.Host, m.Known, m.Identity.Volume, volumes)
		}
	}
	policies.Follow(f)
	past.State = f.State
}

// surroundings reads all that is not a cluster or a pool.
func (h Observer) surroundings(ctx context.Context, f *policies.Facts, l Options) {
	if !l.NoLoader {
		f.Boot = bootloader.Read(ctx, h.Root, h.Run, f.Kernel.DefaultSize)
	}
	f.Sysctl = kernel.ReadAssignments(h.Root)
	f.Platform = kernel.ReadPlatform(h.Root)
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
		OvercommitLines: kernel.ReadOvercommitLines(h.Root),
		BootService:     h.Systemd != nil && units.Enabled("pghuge.service"),
	}
	for _, pool := range f.Kernel.Pools {
		f.Safeguards.Overcommit[pool.Size] = kernel.ReadOvercommit(h.Root, pool.Size)
	}
	caller := kernel.ReadCgroups(proc.Self(h.Root)).Service()
	for _, c := range f.Clusters {
		program := policies.HookProgram(*f, c.Unit)
		f.Safeguards.Hooked[c.Unit] = program != "" && h.Root.Exists(program)
		if h.Systemd != nil && c.Server != nil {
			f.System.TooEarly[c.Unit] = systemd.TooEarly(ctx, h.Systemd, c.Service, caller)
		}
	}
}

// quotedHookCommand is for a unit file. Root will run it at every start, so nobody else may be able to replace it.
func (h Observer) quotedHookCommand() (words []string, err error) {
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
	slots := make(chan struct{}, min(2*runtime.NumCPU(), 16))
	panics := make(chan string, len(tasks))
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
	group.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
}
