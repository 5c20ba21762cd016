package sim

import (
	"fmt"
)

// Launcher is how a cluster is laid out and what runs its server.
type Launcher string

// The launchers.
const (
	// Unit is a service of the shape that PGDG ships.
	Unit Launcher = "unit"
	// DebianUnit is an instance of postgresql@.service.
	DebianUnit Launcher = "debian-unit"
	// BesideUnit has such a unit too, but its operator starts it by hand.
	BesideUnit Launcher = "beside-unit"
	// CtlCluster is Debian's layout on a host without systemd.
	CtlCluster Launcher = "pg_ctlcluster"
	PgCtl      Launcher = "pg_ctl"
	Patroni    Launcher = "patroni"
	Runit      Launcher = "runit"
)

// Launchers lists those that a host can have.
func Launchers(systemd bool) []Launcher {
	if systemd {
		return []Launcher{Unit, DebianUnit, BesideUnit, PgCtl, Patroni, Runit}
	}
	return []Launcher{CtlCluster, PgCtl, Patroni, Runit}
}

// ClusterSpec is a cluster as it is first found.
type ClusterSpec struct {
	Launcher Launcher
	// Settings may leave HugePages empty, for the default.
	Settings
	Stopped bool
	// Manual keeps it from starting at boot.
	Manual bool
	// Leader is for a Patroni member.
	Leader bool
	// StandbyOf is the number of its primary, from 1.
	StandbyOf int
	// NoLogin has the server ask its owner for a password.
	NoLogin bool
}

// Cluster is one data directory.
type Cluster struct {
	Spec ClusterSpec
	// Name is what --cluster takes.
	Name, DataDir string
	// Server is nil while it is down.
	Server *Server

	host               *Host
	port               int
	binDir, configFile string
	logFile            string
	// debian is its name under /etc/postgresql/17, or "".
	debian string
	// unit and member are nil without a unit of its own, and without Patroni.
	unit   *unit
	member *member
	// primary is nil unless it is a standby.
	primary *Cluster
	// supervisor is the pid of the runsv or Patroni that keeps it up, or 0.
	supervisor int
}

// Holds is the huge pages that its server has.
func (c *Cluster) Holds() int {
	if c.Server == nil {
		return 0
	}
	return c.Server.Pages
}

// Up reports whether it takes connections.
func (c *Cluster) Up() bool { return c.Server != nil && !c.Server.stopping }

const firstPort = 5432

func (h *Host) install(index int, spec ClusterSpec) *Cluster {
	name := string(rune('a' + index))
	c := &Cluster{Spec: spec, host: h, port: firstPort + index, DataDir: "/srv/" + name, binDir: "/usr/pgsql-17/bin"}
	c.Name = c.DataDir
	c.configFile = c.DataDir + "/postgresql.conf"
	c.logFile = "/var/log/postgresql/" + name + ".log"
	settings := fmt.Sprintf(
		"listen_addresses = ''\nport = %d\nshared_buffers = %dMB\n#huge_pages = try\nwork_mem = 1MB\n"+
			"#ssl = off\n#shared_preload_libraries = ''\n", c.port, spec.SharedBuffers)
	if spec.HugePages != "" {
		settings = setLine(settings, "huge_pages", "huge_pages = "+spec.HugePages)
	}

	switch spec.Launcher {
	case Unit:
		c.Name = "postgresql-" + name
		c.unit = &unit{name: c.Name + ".service", template: c.Name + ".service"}
		h.installUnit(c.unit.name, fmt.Sprintf("User=%s\nEnvironment=PGDATA=%s\nExecStart=%s/postgres -D ${PGDATA}\n",
			h.Owner, c.DataDir, c.binDir), !spec.Manual)
	case DebianUnit, BesideUnit, CtlCluster:
		c.installDebian(name)
		settings = "data_directory = '" + c.DataDir + "'\n" + settings
	}
	h.write(c.configFile, settings)
	if spec.Launcher == Patroni {
		c.installPatroni(name)
	}

	for _, program := range []string{"postgres", "pg_ctl", "psql"} {
		h.installProgram(c.binDir + "/" + program)
	}
	c.initdb()
	h.write(c.logFile, "")
	h.give(c.logFile)
	if c.debian != "" {
		h.give("/etc/postgresql")
	}
	return c
}

func (c *Cluster) installDebian(name string) {
	h := c.host
	dir := "/etc/postgresql/17/" + name
	c.debian = name
	c.Name = "17/" + name
	c.DataDir = "/var/lib/postgresql/17/" + name
	c.binDir = "/usr/lib/postgresql/17/bin"
	c.configFile = dir + "/postgresql.conf"
	c.logFile = "/var/log/postgresql/postgresql-17-" + name + ".log"
	h.installProgram("/usr/bin/pg_ctlcluster")
	h.write(dir+"/start.conf", map[bool]string{false: "auto\n", true: "manual\n"}[c.Spec.Manual])
	if h.Spec.Systemd {
		c.unit = &unit{name: "postgresql@17-" + name + ".service", template: "postgresql@.service"}
		h.installUnit(c.unit.template,
			"Type=forking\nExecStart=-/usr/bin/pg_ctlcluster --skip-systemctl-redirect %i start\n", false)
	}
}
