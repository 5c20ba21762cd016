package patroni

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

type detector struct {
	machine.Host
	processes proc.Table
	units     systemd.Index
	// all is read when a cluster first shows a sign of Patroni.
	all []daemon
}

// Installed lets the users of Patroni's units count, and names the clusters that only an enabled one tells of.
func (d *detector) Installed(ctx context.Context) (installed discover.Installed) {
	for _, name := range append(d.units.Services("patroni*"), "patroni@any.service") {
		if unit, err := systemd.ReadUnit(d.Root, name); err == nil {
			installed.Owners = append(installed.Owners, unit.Value("User"))
		} else if !errors.Is(err, fs.ErrNotExist) {
			installed.Ignored = append(installed.Ignored, cluster.Ignored{What: name, Why: cluster.Unusable, Err: err})
		}
	}
	for _, daemon := range daemons(d.Host, d.units, nil) {
		if !daemon.enabled {
			continue
		}
		owner, err := d.LookupUser(ctx, cmp.Or(daemon.user, "root"))
		if err != nil {
			continue
		}
		config, err := patroni.Load(d.Root.As(&owner), daemon.path, daemon.env)
		if err == nil && filepath.IsAbs(config.DataDir) {
			installed.Clusters = append(installed.Clusters, cluster.Known{DataDir: config.DataDir, OwnerUID: owner.UID})
		}
	}
	return installed
}

// Detect recognises a cluster that Patroni runs, and takes it away from any other launcher.
func (d *detector) Detect(_ context.Context, c cluster.Cluster) cluster.Cluster {
	files := d.Files(c.Instance)
	header := strings.SplitAfterN(files.Text(cmp.Or(c.ConfigFile, filepath.Join(c.DataDir, "postgresql.conf"))), "\n", 3)
	warned := len(header) > 1 && strings.Contains(header[1], "Patroni")
	inUnit := c.Process.InPatroniUnit()
	if !inUnit && !warned && !files.Exists(filepath.Join(c.DataDir, "patroni.dynamic.json")) {
		return c
	}
	if d.all == nil {
		d.all = daemons(d.Host, d.units, d.processes)
	}
	m, enabled := findMember(d.Host, c.Instance, d.all)
	// A cluster that has left Patroni keeps its files. Its own unit running it tells.
	runs := inUnit || m != nil && m.Runs
	if !runs && (discover.RunByOwnUnit(d.Host, &c) || !warned) {
		return c
	}
	if m == nil {
		m = &cluster.Member{Err: errNoMember}
	}
	c.Patroni = m
	c.Launcher = cluster.ByPatroni
	c.AtBoot = enabled || m.Runs || c.AtBoot
	c.Unit = ""
	c.UnitFile = nil
	c.ByHand = false
	c.BinDir = cmp.Or(c.BinDir, m.Config.BinDir)
	if m.Config.ConfigDir != "" {
		c.ConfigFile = cmp.Or(c.ConfigFile, filepath.Join(m.Config.ConfigDir, "postgresql.conf"))
	}
	if c.Debian == "" && m.Config.Name != "" {
		c.Name = m.Config.Scope + "/" + m.Config.Name
	}
	// The journal keeps the instance, and Patroni's environment can hold credentials.
	c.Env = slices.DeleteFunc(slices.Clone(c.Env), func(entry string) bool { return !strings.HasPrefix(entry, "LD_LIBRARY_PATH=") })
	return c
}

// daemon is a Patroni that runs or is installed.
type daemon struct {
	path string
	env  map[string]string
	// user is a name or a number.
	user                    string
	runs, enabled, fromRoot bool
}

// daemons lists the Patroni configurations of the host. . Those that run are looked for among processes.
func daemons(h machine.Host, units systemd.Index, processes proc.Table) (all []daemon) {
	for _, name := range units.Services("patroni*") {
		unit, err := systemd.ReadUnit(h.Root, name)
		if err != nil {
			continue // Installed reports it
		}
		env, _ := unit.Environment(h.Root, maybeUser(h, unit.Value("User"))) // one that runs is found below all the same
		if path := configArgument(unit.Command(env), "/"); path != "" {
			all = append(all, daemon{path: path, env: env, user: unit.Value("User"),
				enabled: units.Enabled(name), fromRoot: true})
		}
	}
	for _, path := range h.Root.Glob("/etc/patroni/*.y*ml") {
		all = append(all, daemon{path: path, user: "postgres", fromRoot: true})
	}
	mayBePatroni := func(name string) bool { return name == "patroni" || strings.HasPrefix(name, "python") }
	for _, pid := range processes.Matching(mayBePatroni) {
		p := proc.Of(h.Root, pid)
		path := configArgument(p.Args(), p.Cwd())
		if user, alive := p.Status().User(); path != "" && alive {
			running := daemon{path: path, env: map[string]string{}, user: fmt.Sprint(user.UID), runs: true}
			for _, entry := range p.Env() {
				name, value, _ := strings.Cut(entry, "=")
				running.env[name] = value
			}
			// What runs knows best, so it goes first.
			all = slices.Insert(all, 0, running)
		}
	}
	return all
}

func maybeUser(h machine.Host, name string) *safefile.User {
	u, err := h.LookupUser(context.Background(), cmp.Or(name, "nobody"))
	if err != nil {
		return &safefile.User{UID: 65534, GID: 65534}
	}
	return &u
}

// configArgument finds the configuration in `[python] patroni FILE`.
func configArgument(args []string, cwd string) string {
	at := slices.IndexFunc(args, func(arg string) bool {
		return filepath.Base(arg) == "patroni" || filepath.Base(arg) == "patroni.py"
	})
	if at < 0 || at+2 != len(args) || strings.HasPrefix(args[at+1], "-") {
		return ""
	}
	return cluster.InDir(cwd, args[at+1])
}

// findMember finds the Patroni side of a data directory. Only a Patroni of the cluster's own owner counts.
func findMember(h machine.Host, i cluster.Instance, daemons []daemon) (m *cluster.Member, enabled bool) {
	files := h.Files(i)
	for _, d := range daemons {
		if d.user != i.Owner.Name && d.user != fmt.Sprint(i.Owner.UID) {
			continue
		}
		config, err := patroni.Load(files, d.path, d.env)
		if dataDir, _ := files.Resolve(config.DataDir); err != nil || dataDir != i.DataDir {
			continue
		}
		if m == nil {
			m = &cluster.Member{Config: config, Runs: d.runs, RootsFiles: map[string]bool{}}
			_, m.Err = config.API(files)
		}
		enabled = enabled || d.enabled
		for _, file := range config.Files {
			if d.fromRoot && h.Root.Trusted(file.Path) == nil {
				m.RootsFiles[file.Path] = true
			}
		}
	}
	return m, enabled
}

// errNoMember is for a cluster with every sign of Patroni and no configuration to be found.
var errNoMember = errors.New("cannot find a Patroni configuration file that names this data directory and that its owner can read")
