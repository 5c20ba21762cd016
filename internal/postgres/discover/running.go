package discover

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/postgres/container"
	"github.com/pghuge/pghuge/internal/postgres/lastresort"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// running matches postmasters to clusters, and adds those that only a process reveals.
func (d *discovery) running() {
	for _, p := range postmaster.All(d.Host, d.processes) {
		what := fmt.Sprintf("process %d of uid %d", p.PID, p.User.UID)
		dataDir := cmp.Or(p.Cwd, pgconf.ParseCommandLine(p.Args[1:]).DataDir)
		switch {
		case p.Contained:
			d.containers = append(d.containers, container.Describe(d.Host, p))
		case !d.admits(dataDir, p.User.UID):
			d.ignore(what, cluster.OtherOwner, nil)
		case !filepath.IsAbs(dataDir):
			d.unmatched[p.User.UID] = true
			d.ignore(what, cluster.Unusable, errors.New("only root can see its data directory"))
		default:
			c, err := d.add(dataDir, p.User.UID)
			if err != nil {
				d.ignore(what, cluster.Unusable, err)
			} else if server := postmaster.Describe(d.Host, c.Instance, p); c.Server == nil || server.Phase != "" {
				// A second postmaster that is about to find the directory locked has no phase.
				c.Server = server
				d.fromProcess(c, p)
			}
		}
	}

}

// fromProcess works out who runs a server, and so what its next start looks like.
func (d *discovery) fromProcess(c *cluster.Cluster, p cluster.Postmaster) {
	// A unit can give its server other groups than the account has.
	c.Owner.GID = p.User.GID
	c.Owner.Groups = p.User.Groups
	service := kernel.ReadCgroups(proc.Of(d.Root, p.PID)).Service()
	p.Service = service
	c.Process = &p
	if d.Systemd != nil && service != "" && service != c.Unit {
		// Being in a service's cgroup is not enough: cron's holds whatever cron once started.
		if state, err := d.Systemd.State(d.ctx, service); err != nil {
			c.NoteLauncherErr(fmt.Errorf("systemd does not say whether %s runs it: %w", service, err))
		} else if state.MainPID == p.PID {
			d.attachNamedUnit(c, service)
		}
	}
	ownUnit := RunByOwnUnit(d.Host, c)
	c.ByHand = d.Systemd != nil && !ownUnit
	c.Attributes = kernel.ReadAttributes(proc.Of(d.Root, p.PID))
	if !ownUnit && !p.InPatroniUnit() {
		c.OOMScore = proc.Of(d.Root, p.PID).OOMScore()
	}

	home, options := splitHome(p.Args[1:])
	options, c.Overrides, c.LastResort = lastresort.Cut(options)
	c.Overrides = lastresort.WithEarlierValues(d.Host, c.Instance, c.Overrides)
	switch {
	case p.InPatroniUnit():
	case ownUnit && d.understandsUnit(c):
		return
	case !ownUnit && c.Debian != "" && d.asDebianStarts(c, p, options):
		return
	case !ownUnit:
		c.Launcher = cluster.ByPgCtl
		c.LogFile = postmaster.LogFile(d.Host, p)
	}

	if program := cmp.Or(p.Exe, p.Args[0]); filepath.IsAbs(program) {
		c.SetProgram(program)
	}
	c.Env = slices.DeleteFunc(slices.Clone(p.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"", "_", "PG_GRANDPARENT_PID", "NOTIFY_SOCKET"}, name)
	})
	c.Options = options
	c.OptionsFrom = fmt.Sprintf("the command line of the running server (pid %d)", p.PID)
	// The server has left the directory that relative paths refer to, and only PWD remembers it.
	c.Home = cluster.InDir(p.Env.Get("PWD"), cmp.Or(home, p.Env.Get("PGDATA"), c.DataDir))
	if !filepath.IsAbs(c.Home) || !d.Files(c.Instance).Exists(c.Home) {
		c.Home = c.DataDir
	}
	c.ConfigFile = c.Option("config_file")
	if c.ConfigFile != "" && !filepath.IsAbs(c.ConfigFile) {
		c.ConfigFile = cluster.InDir(cmp.Or(p.Env.Get("PWD"), c.Home), c.ConfigFile)
		c.Options = append(c.Options, "-c", "config_file="+c.ConfigFile)
	}
}

// asDebianStarts reports whether pg_ctlcluster would start this very server by itself.
func (d *discovery) asDebianStarts(c *cluster.Cluster, p cluster.Postmaster, options []string) bool {
	own, _ := d.Root.Resolve(c.Path("postgres"))
	otherProgram := p.Exe != "" && p.Exe != own
	if otherProgram || configfiles.DebianStartMode(d.Host, c) == "disabled" {
		return false
	}
	running := pgconf.Config{}.With(pgconf.ParseCommandLine(options).Settings)
	return running.Value("config_file", "") == c.ConfigFile &&
		!slices.ContainsFunc(running.Settings, func(s pgconf.Setting) bool {
			return !slices.Contains(cluster.AddedByDebian, s.Name) && c.Option(s.Name) != s.Value
		})
}

// complete fills in what no source has said.
func (d *discovery) complete(c *cluster.Cluster, known cluster.Known) {
	files := d.Files(c.Instance)
	if c.Server == nil && c.Debian == "" && !d.understandsUnit(c) {
		d.fromLastStart(c)
	}
	c.Home = cmp.Or(c.Home, c.DataDir)
	c.ConfigFile = cmp.Or(c.ConfigFile, c.Option("config_file"), known.ConfigFile,
		filepath.Join(c.Home, "postgresql.conf"))
	for _, dir := range []string{
		known.BinDir, fmt.Sprintf("/usr/lib/postgresql/%d/bin", c.Version), fmt.Sprintf("/usr/pgsql-%d/bin", c.Version),
		filepath.Dir(command.Find(d.Root, "postgres")),
	} {
		if c.BinDir == "" && filepath.IsAbs(dir) && files.Exists(dir+"/postgres") {
			c.BinDir = dir
		}
	}
	if c.Program == "" && c.BinDir != "" && !files.Exists(c.Path("postgres")) {
		for _, fork := range files.Glob(c.BinDir + "/*-postgres") {
			c.SetProgram(fork)
		}
	}
	c.Name = cmp.Or(c.Name, c.Debian, strings.TrimSuffix(c.Unit, ".service"), c.DataDir)

	// With hidepid, /proc shows only our own processes.
	someUnseen := d.unmatched[c.Owner.UID] || proc.HidesOthers(d.Root)
	c.MayRun = c.Server == nil && c.Closed && someUnseen
	if c.Unit != "" && d.Systemd != nil {
		var err error
		if c.Service, err = d.Systemd.State(d.ctx, c.Unit); err != nil {
			c.NoteLauncherErr(fmt.Errorf("systemd does not answer for %s: %w", c.Unit, err))
		}
	}
	c.Replication = postmaster.Replication(d.Host, c.Instance, c.Server)

}

// fromLastStart takes a stopped cluster's options from postmaster.opts, as pg_ctl restart does.
func (d *discovery) fromLastStart(c *cluster.Cluster) {
	path := filepath.Join(c.DataDir, "postmaster.opts")
	program, args := parseOpts(d.Files(c.Instance).Text(path))
	fitsBinDir := c.BinDir == "" || c.BinDir == filepath.Dir(program)
	if fitsBinDir && filepath.IsAbs(program) && d.Files(c.Instance).Exists(program) {
		c.SetProgram(program)
	}
	args, _, _ = lastresort.Cut(args)
	line := pgconf.ParseCommandLine(args)
	if filepath.IsAbs(line.DataDir) && c.Home == "" {
		// In a copied data directory the file still speaks of the original.
		if home, _ := d.Files(c.Instance).Resolve(d.dataDirOf(c.Owner, line.DataDir, "")); home != c.DataDir {
			return
		}
		c.Home = line.DataDir
	}
	for _, s := range line.Settings {
		// Whether a past override of huge_pages comes back is up to whoever starts it next.
		if s.Name != "huge_pages" && (s.Name != "config_file" || filepath.IsAbs(s.Value)) {
			c.Options = append(c.Options, "-c", s.Name+"="+s.Value)
			c.OptionsFrom = path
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

// RunByOwnUnit reports whether the cluster's running server is in the cgroup of its own unit.
func RunByOwnUnit(h machine.Host, c *cluster.Cluster) bool {
	hasUnit := h.Systemd != nil && c.Unit != ""
	return hasUnit && c.Process != nil && c.Process.Service == c.Unit
}

func (d *discovery) understandsUnit(c *cluster.Cluster) bool {
	return c.UnitFile != nil && d.launchOf(*c.UnitFile, c.Owner).understood
}
