package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

const debianDir = "/etc/postgresql"

// dataDirOf follows data_directory, which beats -D.
func (d *discovery) dataDirOf(owner safefile.User, home, configFile string) string {
	config, _ := pgconf.Load(d.Root.As(&owner), cmp.Or(configFile, filepath.Join(home, "postgresql.conf")), "")
	return inDir(home, config.Value("data_directory", home))
}

// debian finds the clusters that pg_createcluster made.
func (d *discovery) debian() error {
	configs := d.Root.Glob(debianDir + "/[1-9]*/*/postgresql.conf")
	if len(configs) > maxClusters {
		return errTooMany
	}
	for _, configFile := range configs {
		dir := filepath.Dir(configFile)
		name := strings.TrimPrefix(dir, debianDir+"/")
		version, cluster, _ := strings.Cut(name, "/")
		c, err := d.debianCluster(name, configFile)
		if err != nil {
			d.ignore("cluster "+name, Unusable, err)
		}
		if c == nil || c.Debian != "" {
			continue
		}
		files := d.files(c.Instance)
		c.Debian, c.Home, c.ConfigFile, c.BinDir = name, c.DataDir, configFile, "/usr/lib/postgresql/"+version+"/bin"
		if c.Version == 0 {
			c.Version, _ = strconv.Atoi(version)
		}
		c.LogFile = fmt.Sprintf("/var/log/postgresql/postgresql-%s-%s.log", version, cluster)
		if target, err := files.Readlink(dir + "/log"); err == nil {
			c.LogFile = inDir(dir, target)
		}
		c.AtBoot = d.startMode(c) == "auto"

		// pg_ctlcluster reads these two with the grammar of postgresql.conf.
		environment, _ := pgconf.Load(files, dir+"/environment", "")
		for _, setting := range environment.Settings {
			c.Env = append(c.Env, strings.ToUpper(setting.Name)+"="+setting.Value)
		}
		pgCtl, _ := pgconf.Load(files, dir+"/pg_ctl.conf", "")
		c.Options = forwarded(strings.Fields(pgCtl.Value("pg_ctl_options", "")))
		c.OptionsFrom = dir + "/pg_ctl.conf"
		d.attachNamedUnit(c, "postgresql@"+version+"-"+cluster+".service")
	}
	return nil
}

// debianCluster returns nil and no error for a cluster of an owner who does not count.
func (d *discovery) debianCluster(name, configFile string) (*Cluster, error) {
	// The directory tells the owner even where its files have been swapped for links.
	var uid int
	for _, path := range []string{filepath.Dir(configFile), configFile, "/var/lib/postgresql/" + name} {
		if info, err := d.Root.Stat(path); err == nil && uid == 0 {
			uid = safefile.Owner(info)
		}
	}
	who := "postgres"
	if uid != 0 {
		who = strconv.Itoa(uid)
	}
	owner, err := d.user(who)
	if err != nil {
		return nil, err
	}
	// With a configuration that cannot be read, the usual place is the best guess.
	dataDir := d.dataDirOf(owner, "/var/lib/postgresql/"+name, configFile)
	if !d.admits(dataDir, owner.UID) {
		d.ignore("cluster "+name+" of user "+owner.Name, OtherOwner, nil)
		return nil, nil
	}
	return d.add(dataDir, owner.UID)
}

// startMode is the word in a Debian cluster's start.conf: auto, manual or disabled.
func (h Host) startMode(c *Cluster) string {
	for line := range strings.Lines(h.files(c.Instance).Text(filepath.Join(debianDir, c.Debian, "start.conf"))) {
		if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) != "" {
			return strings.TrimSpace(line)
		}
	}
	return "auto"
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
			d.ignore(name, Unusable, err)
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
}

func (d *discovery) launchOf(unit systemd.Unit, owner safefile.User) launch {
	// systemd reads an EnvironmentFile as root, but its owner must not get to choose what we read.
	env := unit.Environment(d.Root.As(&owner))
	l := launch{home: env["PGDATA"]}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		l.env = append(l.env, name+"="+env[name])
	}
	args := unit.Command(env)
	start := slices.IndexFunc(args, func(arg string) bool {
		name := filepath.Base(arg)
		return filepath.IsAbs(arg) && (name == "pg_ctl" || name == "pg_ctlcluster" ||
			// A wrapper script may be called start-postgres, but has no pg_ctl beside it.
			isServerName(name) && (strings.HasPrefix(name, "post") || d.Root.Exists(filepath.Dir(arg)+"/pg_ctl") &&
				!d.Root.Exists(filepath.Dir(arg)+"/postgres")))
	})
	if start < 0 {
		return l
	}
	program, args := args[start], args[start+1:]
	l.understood = true
	if filepath.Base(program) == "pg_ctlcluster" {
		l.options = forwarded(args)
		return l
	}
	l.binDir = filepath.Dir(program)
	home, rest := splitHome(args)
	l.home, l.options = cmp.Or(home, l.home), rest
	if filepath.Base(program) == "pg_ctl" {
		l.options = forwarded(args)
	}
	return l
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
		d.ignore(unit.Name, Unusable, err)
	case c.unit == nil || d.units.Enabled(unit.Name):
		d.attach(c, unit)
	}
}

func (d *discovery) attachNamedUnit(c *Cluster, name string) bool {
	if !strings.HasSuffix(name, ".service") {
		name += ".service"
	}
	if c.Unit == name {
		return true
	}
	unit, err := systemd.ReadUnit(d.Root, name)
	if err == nil {
		d.attach(c, unit)
	}
	return err == nil
}

// attach makes unit the cluster's own, and takes the next start's options from it.
func (d *discovery) attach(c *Cluster, unit systemd.Unit) {
	l := d.launchOf(unit, c.Owner)
	c.Unit, c.unit = unit.Name, &unit
	c.AtBoot = c.AtBoot || d.units.Enabled(unit.Name)
	c.Home, c.BinDir = cmp.Or(l.home, c.Home), cmp.Or(l.binDir, c.BinDir)
	if l.binDir != "" {
		c.Options, c.Env = nil, l.env
	}
	if len(l.options) > 0 {
		_, file := unit.Get("ExecStart")
		c.Options, c.OptionsFrom = append(c.Options, l.options...), "the unit "+unit.Name+" ("+file+")"
	}
}
