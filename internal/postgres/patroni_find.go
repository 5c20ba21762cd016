package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

// daemon is a Patroni that runs or is installed.
type daemon struct {
	path string
	env  map[string]string
	// user is a name or a number.
	user                    string
	runs, enabled, fromRoot bool
}

// daemons lists the Patroni configurations of the host. Looking at every process is left to hosts with a sign of Patroni.
func (h Host) daemons(units systemd.Index, signs bool) (all []daemon) {
	for _, name := range units.Services("patroni*") {
		unit, err := systemd.ReadUnit(h.Root, name)
		if err != nil {
			continue
		}
		env := unit.Environment(h.Root.As(h.maybeUser(unit.Value("User"))))
		if path := configArgument(unit.Command(env), "/"); path != "" {
			all = append(all, daemon{path: path, env: env, user: unit.Value("User"),
				enabled: units.Enabled(name), fromRoot: true})
		}
	}
	for _, path := range h.Root.Glob("/etc/patroni/*.y*ml") {
		all = append(all, daemon{path: path, user: "postgres", fromRoot: true})
	}
	if !signs {
		return all
	}
	processes, _ := h.processes(func(name string) bool { return name == "patroni" || strings.HasPrefix(name, "python") })
	for _, p := range processes {
		args, _ := p.CmdLine()
		cwd, _ := p.Cwd()
		path := configArgument(args, cwd)
		if status, err := p.NewStatus(); path != "" && err == nil {
			running := daemon{path: path, env: map[string]string{}, user: fmt.Sprint(status.UIDs[0]), runs: true}
			environment, _ := p.Environ()
			for _, entry := range environment {
				name, value, _ := strings.Cut(entry, "=")
				running.env[name] = value
			}
			// What runs knows best, so it goes first.
			all = slices.Insert(all, 0, running)
		}
	}
	return all
}

func (h Host) maybeUser(name string) *safefile.User {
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
	return inDir(cwd, args[at+1])
}

// findMember finds the Patroni side of a data directory. Only a Patroni of the cluster's own owner counts.
func (h Host) findMember(i Instance, daemons []daemon) (m *Member, enabled bool) {
	files := h.files(i)
	for _, d := range daemons {
		if d.user != i.Owner.Name && d.user != fmt.Sprint(i.Owner.UID) {
			continue
		}
		config, err := patroni.Load(files, d.path, d.env)
		if dataDir, _ := files.Resolve(config.DataDir); err != nil || dataDir != i.DataDir {
			continue
		}
		if m == nil {
			m = &Member{Config: config, Runs: d.runs, RootsFiles: map[string]bool{}}
			m.api, m.Err = config.API(files)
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

// addMembers lets the users of Patroni's units count, and adds the clusters that only an enabled one names.
func (d *discovery) addMembers() {
	for _, name := range append(d.units.Services("patroni*"), "patroni@any.service") {
		if unit, err := systemd.ReadUnit(d.Root, name); err == nil {
			d.allow(unit.Value("User"))
		}
	}
	for _, daemon := range d.daemons(d.units, false) {
		owner, err := d.user(cmp.Or(daemon.user, "root"))
		if err != nil || !daemon.enabled {
			continue
		}
		if config, err := patroni.Load(d.Root.As(&owner), daemon.path, daemon.env); err == nil &&
			filepath.IsAbs(config.DataDir) {
			_, _ = d.add(config.DataDir, owner.UID) // a member that has not been cloned yet has none
		}
	}
}

func inPatroniUnit(p *process) bool { return p != nil && strings.HasPrefix(p.service, "patroni") }

// markMember recognises a cluster that Patroni runs, and takes it away from any other launcher.
func (d *discovery) markMember(c *Cluster) {
	files := d.files(c.Instance)
	header := strings.SplitAfterN(files.Text(cmp.Or(c.ConfigFile, filepath.Join(c.DataDir, "postgresql.conf"))), "\n", 3)
	warned, inUnit := len(header) > 1 && strings.Contains(header[1], "Patroni"), inPatroniUnit(c.process)
	if !inUnit && !warned && !files.Exists(filepath.Join(c.DataDir, "patroni.dynamic.json")) {
		return
	}
	m, enabled := d.findMember(c.Instance, d.patroniDaemons())
	// A cluster that has left Patroni keeps its files. Its own unit running it tells.
	if !inUnit && (m == nil || !m.Runs) && (d.runByOwnUnit(c) || !warned) {
		return
	}
	if m == nil {
		m = &Member{Err: errNoMember}
	}
	c.Patroni, c.Launcher, c.AtBoot = m, ByPatroni, enabled || m.Runs || c.AtBoot
	c.Unit, c.unit, c.ByHand = "", nil, false
	c.BinDir = cmp.Or(c.BinDir, m.Config.BinDir)
	if m.Config.ConfigDir != "" {
		c.ConfigFile = cmp.Or(c.ConfigFile, filepath.Join(m.Config.ConfigDir, "postgresql.conf"))
	}
	if c.Debian == "" && m.Config.Name != "" {
		c.Name = m.Config.Scope + "/" + m.Config.Name
	}
	// The journal keeps the instance, and Patroni's environment can hold credentials.
	c.Env = slices.DeleteFunc(c.Env, func(entry string) bool { return !strings.HasPrefix(entry, "LD_LIBRARY_PATH=") })
}
