package discover

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

// dataDirOf follows data_directory, which beats -D.
func (d *discovery) dataDirOf(owner safefile.User, home, configFile string) string {
	config, _ := pgconf.Load(d.Root.As(&owner), cmp.Or(configFile, filepath.Join(home, "postgresql.conf")), "")
	return cluster.InDir(home, config.Value("data_directory", home))
}

// forwarded collects what pg_ctl and pg_ctlcluster pass on to the server.
func forwarded(args []string) (options []string) {
	for i, arg := range args {
		if (arg == "-o" || arg == "--options") && i+1 < len(args) {
			options = append(options, systemd.Words(args[i+1])...)
		} else if value, ok := strings.CutPrefix(arg, "--options="); ok {
			options = append(options, systemd.Words(value)...)
		}
	}
	return options
}

// readUnits reads the services of the PGDG, RHEL and EDB packages, and copies of them.
func (d *discovery) readUnits() (units []systemd.Unit) {
	for _, name := range append(d.units.Services("postgres*"), d.units.Services("edb-[ap][sg]*")...) {
		unit, err := systemd.ReadUnit(d.Root, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			d.ignore(name, cluster.Unusable, err)
		}
		if err == nil && unit.Value("User") != "" {
			units = append(units, unit)
		}
	}
	return units
}

// launch is what a unit's command says about the server.
type launch struct {
	home, binDir string
	options, env []string
	// understood is false for a wrapper script, which may add anything.
	understood bool
	// err says that some of the environment is unknown, and with it perhaps the command.
	err error
}

func (d *discovery) launchOf(unit systemd.Unit, owner safefile.User) launch {
	env, err := unit.Environment(d.Root, &owner)
	l := launch{home: env["PGDATA"], err: err}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		l.env = append(l.env, name+"="+env[name])
	}
	args := unit.Command(env)
	start := slices.IndexFunc(args, d.startsServer)
	if start < 0 {
		return l
	}
	program := args[start]
	args = args[start+1:]
	l.understood = true
	if filepath.Base(program) == "pg_ctlcluster" {
		l.options = forwarded(args)
		return l
	}
	l.binDir = filepath.Dir(program)
	home, rest := splitHome(args)
	l.home = cmp.Or(home, l.home)
	l.options = rest
	if filepath.Base(program) == "pg_ctl" {
		l.options = forwarded(args)
	}
	return l
}

// startsServer reports whether a word of a unit's command is a program whose arguments we understand.
func (d *discovery) startsServer(word string) bool {
	dir, name := filepath.Split(word)
	switch {
	case !filepath.IsAbs(word):
		return false
	case name == "pg_ctl" || name == "pg_ctlcluster":
		return true
	case !postmaster.IsServerName(name):
		return false
	}
	// A wrapper script may be called start-postgres, but has no pg_ctl beside it, or else a postgres too.
	return strings.HasPrefix(name, "post") || d.Root.Exists(dir+"pg_ctl") && !d.Root.Exists(dir+"postgres")
}

// splitHome takes -D out of a command line.
func splitHome(args []string) (home string, rest []string) {
	for i := 0; i < len(args); i++ {
		if (args[i] == "-D" || args[i] == "--pgdata") && i+1 < len(args) {
			i++
			home = args[i]
		} else if value, ok := strings.CutPrefix(args[i], "-D"); ok {
			home = value
		} else if value, ok := strings.CutPrefix(args[i], "--pgdata="); ok {
			home = value
		} else {
			rest = append(rest, args[i])
		}
	}
	return home, rest
}

func (d *discovery) fromUnit(unit systemd.Unit) {
	owner, err := d.user(unit.Value("User"))
	if err != nil {
		return
	}
	l := d.launchOf(unit, owner)
	if !filepath.IsAbs(l.home) || l.binDir == "" {
		return
	}
	configFile := pgconf.Config{}.With(pgconf.ParseCommandLine(l.options).Settings).Value("config_file", "")
	c, err := d.add(d.dataDirOf(owner, l.home, configFile), owner.UID)
	switch {
	case errors.Is(err, fs.ErrNotExist): // installed, and initdb has not been run
	case err != nil:
		d.ignore(unit.Name, cluster.Unusable, err)
	case c.UnitFile == nil || d.units.Enabled(unit.Name):
		d.attach(c, unit)
	}
}

// attachNamedUnit attaches a unit if it can. One that is there and cannot be read may still be what runs the cluster.
func (d *discovery) attachNamedUnit(c *cluster.Cluster, name string) (installed bool) {
	if !strings.HasSuffix(name, ".service") {
		name += ".service"
	}
	if c.Unit == name {
		return true
	}
	unit, err := systemd.ReadUnit(d.Root, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false
	case err != nil:
		c.NoteLauncherErr(err)
	default:
		d.attach(c, unit)
	}
	return true
}

// attach makes unit the cluster's own, and takes the next start's options from it.
func (d *discovery) attach(c *cluster.Cluster, unit systemd.Unit) {
	l := d.launchOf(unit, c.Owner)
	c.NoteLauncherErr(l.err)
	c.Unit = unit.Name
	c.UnitFile = &unit
	c.AtBoot = c.AtBoot || d.units.Enabled(unit.Name)
	c.Home = cmp.Or(l.home, c.Home)
	c.BinDir = cmp.Or(l.binDir, c.BinDir)
	if l.binDir != "" {
		c.Options = nil
		c.Env = l.env
	}
	if len(l.options) > 0 {
		_, file := unit.Get("ExecStart")
		c.Options = append(c.Options, l.options...)
		c.OptionsFrom = "the unit " + unit.Name + " (" + file + ")"
	}
}
