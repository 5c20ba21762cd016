package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// look says how closely to observe.
type look struct {
	// rehearse checks whether the chosen clusters could be restarted.
	rehearse bool
	// assess logs in to them, to see what else a restart would do.
	assess bool
	// noLoader leaves the boot loader unread.
	noLoader bool
	// past are steps that may have to be undone.
	past []actions.Past
}

// observe reads the host and changes nothing.
func (s *session) observe(ctx context.Context, l look) (policies.Facts, error) {
	f := policies.Facts{State: s.state, Stopped: s.leftStopped()}
	query := s.options.Query(s.state)
	for _, instance := range slices.Concat(f.Stopped, actions.Instances(l.past)) {
		query.Known = append(query.Known, instance.Known())
	}
	// The pools and the servers' mappings must be of one moment, or a server that is just starting counts as a stranger.
	for tries, steady := 0, false; !steady && tries < 5; tries++ {
		var err error
		if f.Kernel, err = kernel.Read(s.root); err != nil {
			return f, err
		}
		if f.Found, err = s.host.Discover(ctx, query); err != nil {
			return f, err
		}
		again, _ := kernel.ReadPools(s.root)
		steady = slices.EqualFunc(f.Kernel.Pools, again, func(a, b kernel.Pool) bool { return a.Held() == b.Held() })
	}

	var tasks []func()
	for _, c := range f.Clusters {
		selected, _ := s.options.Flags.Selects(f.Found, c)
		if selected && s.options.Flags.BinDir != "" {
			c.BinDir = s.options.Flags.BinDir
		}
		s.host.ReadConfig(c)
		tasks = append(tasks, func() { s.host.Inspect(ctx, c, f.Kernel.Pools) })
		if l.rehearse && selected {
			asked := s.options.AskedPageSize(f.Found, c)
			if asked == f.Kernel.DefaultSize || asked == c.PageSize || c.Version < 14 {
				asked = 0
			}
			tasks = append(tasks, func() { c.Restart = s.host.Rehearse(ctx, c, asked) })
		}
		if l.assess && selected {
			tasks = append(tasks, func() { c.Impact = s.host.Assess(ctx, c) })
		}
	}
	tasks = append(tasks, func() {
		if !l.noLoader {
			f.Boot = bootloader.Read(ctx, s.root, s.runner, f.Kernel.DefaultSize)
		}
		f.Sysctl = kernel.ReadAssignments(s.root)
		f.System = s.system(ctx, f.Clusters)
		f.Files = map[string]policies.File{}
		for _, path := range policies.FilesToRead(f, l.past) {
			content, err := actions.ReadContent(s.root, path)
			f.Files[path] = policies.File{Content: content, NoDir: !s.root.Exists(filepath.Dir(path)), Err: err}
		}
	})
	inParallel(tasks)
	return f, context.Cause(ctx)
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

func (s *session) system(ctx context.Context, clusters []*postgres.Cluster) policies.System {
	// On Debian, dracut's files may be there while initramfs-tools builds the initramfs.
	usesDracut := s.root.Exists("/usr/bin/dracut") && !s.root.Exists("/usr/sbin/mkinitramfs")
	sys := policies.System{
		Systemd:        s.systemd != nil,
		Guard:          systemd.Enabled(s.root, "pghuge-guard.service"),
		LeakyInitramfs: usesDracut && !s.root.Exists("/usr/lib/dracut/modules.d/99pghuge"),
		TooEarly:       map[string]bool{},
	}
	sys.HookCommand, sys.HookErr = s.hookCommand()
	if s.systemd != nil {
		caller := kernel.ReadCgroups(s.root, "self").Service()
		for _, c := range clusters {
			if c.Server != nil {
				sys.TooEarly[c.Unit] = systemd.TooEarly(ctx, s.systemd, c.Service, caller)
			}
		}
	}
	return sys
}

// hookCommand is how a unit runs this program. Root will do so at every start, so nobody else may be able to replace it.
func (s *session) hookCommand() ([]string, error) {
	for _, dir := range []string{"/tmp/", "/var/tmp/", "/run/", "/dev/shm/"} {
		if strings.HasPrefix(s.executable, dir) {
			return nil, fmt.Errorf("%s is in a temporary directory", s.executable)
		}
	}
	if err := s.root.Trusted(s.executable); err != nil {
		return nil, err
	}
	words := []string{s.executable, "boot"}
	if s.flags.stateDir != defaultStateDir {
		words = append(words, "--state-dir", s.flags.stateDir)
	}
	for i, word := range words {
		var ok bool
		if words[i], ok = systemd.Quote(word); !ok || word == "" {
			return nil, fmt.Errorf("a unit file cannot hold the path %q", word)
		}
	}
	return words, nil
}

// leftStopped lists the servers that a run set about stopping and did not see start again.
func (s *session) leftStopped() (stopped []postgres.Instance) {
	if s.journal == nil {
		return nil
	}
	steps, _ := actions.Decode(plan.Begun(s.journal.Unsettled())) // readJournal has seen that they decode
	for _, past := range steps {
		if service, ok := past.Step.(*actions.Service); ok {
			stopped = slices.DeleteFunc(stopped, func(i postgres.Instance) bool { return i.DataDir == service.Instance.DataDir })
			if service.Verb == actions.Stop || !past.Done {
				stopped = append(stopped, service.Instance)
			}
		}
	}
	return stopped
}

// checkSelection fails if a cluster that the flags name is not there.
func (s *session) checkSelection(f policies.Facts) error {
	var names []string
	for _, c := range f.Clusters {
		names = append(names, c.Name)
	}
	for _, dir := range s.options.Flags.PGData {
		if err := f.Missing[dir]; err != nil {
			return refusal(idNotFound, fmt.Errorf("no cluster in %s: %w", dir, err))
		}
	}
	for _, name := range s.options.Flags.Clusters {
		if slices.ContainsFunc(f.Clusters, func(c *postgres.Cluster) bool { return c.Answers(name) }) {
			continue
		}
		hint := errors.New("none was found; name its data directory with --pgdata")
		if names != nil {
			hint = errors.New("this host has " + strings.Join(names, ", "))
		}
		return refusal(idNotFound, fmt.Errorf("no cluster is called %q: %w", name, hint))
	}
	return nil
}
