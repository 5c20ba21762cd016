package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
)

// canActAs reports whether we have, or can take, a user's rights.
func canActAs(u safefile.User) bool { return os.Geteuid() == 0 || os.Geteuid() == u.UID }

// running matches postmasters to clusters, and adds those that only a process reveals.
func (d *discovery) running() (others map[string][]int, err error) {
	processes, others, err := d.postmasters()
	for _, p := range processes {
		what := fmt.Sprintf("process %d of uid %d", p.pid, p.user.UID)
		dataDir := cmp.Or(p.cwd, pgconf.ParseCommandLine(p.args[1:]).DataDir)
		switch {
		case p.contained:
			d.ignore(what, Contained, nil)
		case !d.admits(dataDir, p.user.UID):
			d.ignore(what, OtherOwner, nil)
		case !filepath.IsAbs(dataDir):
			d.unmatched[p.user.UID] = true
			d.ignore(what, Unusable, errors.New("only root can see its data directory"))
		default:
			c, err := d.add(dataDir, p.user.UID)
			if err != nil {
				d.ignore(what, Unusable, err)
			} else if server := d.describe(c.Instance, p); c.Server == nil || server.Phase != "" {
				// A second postmaster that is about to find the directory locked has no phase.
				c.Server = server
				d.fromProcess(c, p)
			}
		}
	}
	return others, err
}

// fromProcess works out who runs a server, and so what its next start looks like.
func (d *discovery) fromProcess(c *Cluster, p process) {
	// A unit can give its server other groups than the account has.
	c.Owner.GID, c.Owner.Groups = p.user.GID, p.user.Groups
	service := kernel.ReadCgroups(d.Root, strconv.Itoa(p.pid)).Service()
	p.service, c.process = service, &p
	if d.Systemd != nil && service != "" && service != c.Unit {
		// Being in a service's cgroup is not enough: cron's holds whatever cron once started.
		if state, err := d.Systemd.State(d.ctx, service); err == nil && state.MainPID == p.pid {
			d.attachNamedUnit(c, service)
		}
	}
	ownUnit := d.runByOwnUnit(c)
	c.ByHand = d.Systemd != nil && !ownUnit
	if c.Attributes = kernel.ReadAttributes(d.Root, p.pid); !ownUnit && !inPatroniUnit(&p) {
		c.OOMScore = d.Root.Text(procPath(p.pid, "oom_score_adj"))
	}

	home, options := splitHome(p.args[1:])
	options, c.Overrides, c.LastResort = cutLastResort(options)
	switch {
	case inPatroniUnit(&p):
	case ownUnit && d.launchOf(*c.unit, c.Owner).understood:
		return
	case !ownUnit && c.Debian != "" && d.asDebianStarts(c, p, options):
		return
	case !ownUnit:
		c.Launcher, c.LogFile = ByPgCtl, d.logFile(p)
	}

	if program := cmp.Or(p.exe, p.args[0]); filepath.IsAbs(program) {
		c.setProgram(program)
	}
	c.Env = slices.DeleteFunc(slices.Clone(p.env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"", "_", "PG_GRANDPARENT_PID", "NOTIFY_SOCKET"}, name)
	})
	c.Options, c.OptionsFrom = options, fmt.Sprintf("the command line of the running server (pid %d)", p.pid)
	// The server has left the directory that relative paths refer to, and only PWD remembers it.
	c.Home = inDir(p.getenv("PWD"), cmp.Or(home, p.getenv("PGDATA"), c.DataDir))
	if !filepath.IsAbs(c.Home) || !d.files(c.Instance).Exists(c.Home) {
		c.Home = c.DataDir
	}
	c.ConfigFile = c.option("config_file")
	if c.ConfigFile != "" && !filepath.IsAbs(c.ConfigFile) {
		c.ConfigFile = inDir(cmp.Or(p.getenv("PWD"), c.Home), c.ConfigFile)
		c.Options = append(c.Options, "-c", "config_file="+c.ConfigFile)
	}
}

func (d *discovery) runByOwnUnit(c *Cluster) bool {
	return d.Systemd != nil && c.process != nil && c.Unit != "" && c.process.service == c.Unit
}

// option is a setting's value on the next start's command line.
func (i Instance) option(name string) string {
	return pgconf.Config{}.With(pgconf.ParseCommandLine(i.Options).Settings).Value(name, "")
}

// addedByDebian are the settings that pg_ctlcluster may put on the command line by itself.
var addedByDebian = []string{"config_file", "hba_file", "ident_file", "external_pid_file", "unix_socket_directories"}

// asDebianStarts reports whether pg_ctlcluster would start this very server by itself.
func (d *discovery) asDebianStarts(c *Cluster, p process, options []string) bool {
	if own, _ := d.Root.Resolve(c.program("postgres")); p.exe != "" && p.exe != own || d.startMode(c) == "disabled" {
		return false
	}
	running := pgconf.Config{}.With(pgconf.ParseCommandLine(options).Settings)
	return running.Value("config_file", "") == c.ConfigFile &&
		!slices.ContainsFunc(running.Settings, func(s pgconf.Setting) bool {
			return !slices.Contains(addedByDebian, s.Name) && c.option(s.Name) != s.Value
		})
}

// complete fills in what no source has said.
func (d *discovery) complete(c *Cluster, known Known) {
	files := d.files(c.Instance)
	if c.Server == nil && c.Debian == "" && (c.unit == nil || !d.launchOf(*c.unit, c.Owner).understood) {
		d.fromLastStart(c)
	}
	c.Home = cmp.Or(c.Home, c.DataDir)
	c.ConfigFile = cmp.Or(c.ConfigFile, c.option("config_file"), known.ConfigFile,
		filepath.Join(c.Home, "postgresql.conf"))
	for _, dir := range []string{
		known.BinDir, fmt.Sprintf("/usr/lib/postgresql/%d/bin", c.Version), fmt.Sprintf("/usr/pgsql-%d/bin", c.Version),
		filepath.Dir(command.Find(d.Root, "postgres")),
	} {
		if c.BinDir == "" && filepath.IsAbs(dir) && files.Exists(dir+"/postgres") {
			c.BinDir = dir
		}
	}
	if c.Program == "" && c.BinDir != "" && !files.Exists(c.program("postgres")) {
		for _, fork := range files.Glob(c.BinDir + "/*-postgres") {
			c.setProgram(fork)
		}
	}
	c.Name = cmp.Or(c.Name, c.Debian, strings.TrimSuffix(c.Unit, ".service"), c.DataDir)

	// With hidepid, /proc shows only our own processes.
	c.MayRun = c.Server == nil && c.Closed && (d.unmatched[c.Owner.UID] || !d.Root.Exists("/proc/1/comm"))
	if c.Unit != "" && d.Systemd != nil {
		c.Service, _ = d.Systemd.State(d.ctx, c.Unit)
	}
	c.Replication = d.replication(c.Instance, c.Server)
	c.launcher().inspect(d, c)
}

// fromLastStart takes a stopped cluster's options from postmaster.opts, as pg_ctl restart does.
func (d *discovery) fromLastStart(c *Cluster) {
	path := filepath.Join(c.DataDir, "postmaster.opts")
	program, args := parseOpts(d.files(c.Instance).Text(path))
	if (c.BinDir == "" || c.BinDir == filepath.Dir(program)) && filepath.IsAbs(program) &&
		d.files(c.Instance).Exists(program) {
		c.setProgram(program)
	}
	args, _, _ = cutLastResort(args)
	line := pgconf.ParseCommandLine(args)
	if filepath.IsAbs(line.DataDir) && c.Home == "" {
		// In a copied data directory the file still speaks of the original.
		if home, _ := d.files(c.Instance).Resolve(d.dataDirOf(c.Owner, line.DataDir, "")); home != c.DataDir {
			return
		}
		c.Home = line.DataDir
	}
	for _, s := range line.Settings {
		// Whether a past override of huge_pages comes back is up to whoever starts it next.
		if s.Name != "huge_pages" && (s.Name != "config_file" || filepath.IsAbs(s.Value)) {
			c.Options, c.OptionsFrom = append(c.Options, "-c", s.Name+"="+s.Value), path
		}
	}
}

// parseOpts reads `/path/postgres "-D" "/data"`, in which nothing is escaped.
func parseOpts(content string) (program string, args []string) {
	program, rest, found := strings.Cut(content, ` "`)
	if !found {
		return program, nil
	}
	return program, strings.Split(strings.TrimSuffix(rest, `"`), `" "`)
}
