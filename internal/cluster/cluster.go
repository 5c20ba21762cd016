package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Cluster is what was observed of one cluster.
type Cluster struct {
	Instance
	// Server is nil for a stopped cluster.
	Server *Server
	// AtBoot is set if the cluster starts by itself at boot.
	AtBoot bool
	// Volume is the file system of its data directory, and Upgrading says that pg_upgradecluster is at work on it.
	Volume    string
	Upgrading bool
	// Service is the running manager's view of Unit.
	Service systemd.State
	// Closed says that we lack the rights to run its programs and to read its server's mappings.
	// MayRun says that, for that reason, a server which we cannot see may be running.
	Closed, MayRun bool
	// ByHand marks a server on a systemd host that no unit of its own runs.
	ByHand bool
	// Supervisor names a program that would fight a restart by anyone else, and Steps says how to ask it for one.
	Supervisor, Steps string
	// SupervisorPromotes says that the supervisor also decides which server is the primary.
	SupervisorPromotes bool `json:",omitempty"`
	// SharedStorage says that the supervisor may start the server on another host, from the same files.
	SharedStorage bool `json:"Roams"`
	// LauncherErr says why pghuge cannot be sure what runs the cluster, and so does not restart it.
	LauncherErr error `json:",omitempty"`
	// Failover is nil unless a manager other than the launcher watches the server.
	Failover *Failover
	// Patroni is nil unless Launcher is ByPatroni.
	Patroni *Member
	// OptionsFrom says where Options are set.
	OptionsFrom string
	// Variants are further settings, as name=value, that the launcher may choose at the next start.
	Variants [][]string
	// LastResort marks a server that pghuge has started with Overrides, because it did not start from its files.
	LastResort bool
	Overrides  []pgconf.Setting

	// Config includes Options. If ConfigErr is set, the fields below are defaults.
	Config    pgconf.Config
	ConfigErr error
	// TooLarge says that ConfigErr is a limit of pghuge's, which the server does not have.
	TooLarge bool
	Mode     pgconf.Mode
	// PageSize is huge_page_size, and 0 for the kernel's default size.
	PageSize size.PageSize
	Need     Need
	// RingSets counts the running server's sets of io_uring queues, where Need has any.
	RingSets int

	Replication Replication

	// Limits are the caps on the cgroup of the next start, and Nodes the NUMA nodes that it is bound to.
	Limits []kernel.Limit
	Nodes  []kernel.Node
	// ReadOnly says, for each configuration file that the owner cannot replace, why.
	ReadOnly map[string]error
	// StartCheck and Activity are zero unless they were asked for.
	StartCheck StartCheck     `json:"Restart"`
	Activity   ActivityReport `json:"Impact"`
	// Changes is zero unless it was asked for.
	Changes Changes
	// Offer is nil unless it was asked for.
	Offer *Offer

	// UnitFile is what the files of Unit say, and Process the running server's postmaster. Neither is saved.
	UnitFile *systemd.Unit `json:"-"`
	Process  *Postmaster   `json:"-"`
}

// Configure sets Config and what follows from it.
func (c *Cluster) Configure(config pgconf.Config, err error) {
	config = c.Patroni.overlay(config)
	c.Config = config
	c.ConfigErr = err
	c.Mode = pgconf.Try
	c.PageSize = 0
	c.TooLarge = errors.Is(err, pgconf.ErrLimit)
	invalid := func(s pgconf.Setting, err error) { c.ConfigErr = fmt.Errorf("%s in %s: %w", s.Name, c.Where(s), err) }
	if s, ok := config.Lookup("huge_pages"); ok {
		if mode, err := pgconf.ParseMode(s.Value); err != nil {
			invalid(s, err)
		} else {
			c.Mode = mode
		}
	}
	if s, ok := config.Lookup("huge_page_size"); ok {
		if kB, err := pgconf.ParseMemory(s.Value, 1024); err != nil {
			invalid(s, err)
		} else {
			c.PageSize = size.PageSize(max(kB, 0) << 10)
		}
	}
}

// OtherMemoryType finds a shared_memory_type that cannot be on huge pages.
func (c *Cluster) OtherMemoryType() (pgconf.Setting, bool) {
	s, _ := c.Config.Lookup("shared_memory_type")
	return s, c.Config.Enum("shared_memory_type", "mmap") != "mmap"
}

// Where names the place that makes a setting.
func (c *Cluster) Where(s pgconf.Setting) string {
	if s.File == "" {
		return c.OptionsFrom
	}
	if s.Line == 0 {
		return s.File
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// Libraries is shared_preload_libraries.
func (c *Cluster) Libraries() []string {
	return pgconf.SplitList(c.Config.Value("shared_preload_libraries", ""))
}

// ListenAddresses is listen_addresses.
func (c *Cluster) ListenAddresses() []string {
	return pgconf.SplitList(c.Config.Value("listen_addresses", "localhost"))
}

// NoteLauncherErr notes the first reason for which it is not sure what runs the cluster.
func (c *Cluster) NoteLauncherErr(err error) { c.LauncherErr = cmp.Or(c.LauncherErr, err) }

// WorkingDir is where the launcher starts the server. Where that is unknown, the data directory is the kindest guess.
func (c *Cluster) WorkingDir() string {
	if c.StartsByDebian() || c.StartsByPgCtl() {
		return "/"
	}
	if !c.StartsByUnit() {
		return c.DataDir
	}
	dir := cmp.Or(c.UnitFile.Value("WorkingDirectory"), "/")
	if dir = strings.TrimPrefix(dir, "-"); filepath.IsAbs(dir) {
		return dir
	}
	return c.DataDir
}

// AuthFilePaths is where the next server will look for pg_hba.conf and pg_ident.conf.
func (c *Cluster) AuthFilePaths() (hba, ident string) {
	return c.authFilePath("hba_file", "pg_hba.conf"), c.authFilePath("ident_file", "pg_ident.conf")
}

func (c *Cluster) authFilePath(setting, name string) string {
	// The server makes a relative path absolute before it enters its data directory.
	if line, set := c.Config.Lookup(setting); set {
		return InDir(c.WorkingDir(), line.Value)
	}
	if c.Debian != "" {
		return filepath.Join(filepath.Dir(c.ConfigFile), name)
	}
	return filepath.Join(c.Home, name)
}

// upgradeMark is on the line that our script in pg_upgradecluster.d adds to a new cluster for the time of the upgrade.
const upgradeMark = "# pghuge: until the upgrade has ended"

// MarkedForUpgrade reports whether the cluster has the line with upgradeMark.
func MarkedForUpgrade(c *Cluster) bool {
	return bytes.Contains(c.Config.Files[filepath.Join(c.DataDir, "postgresql.auto.conf")], []byte(upgradeMark))
}

// StartCheck is what a restart would run into, apart from huge pages.
type StartCheck struct {
	// Faults would keep any start from working, with or without huge pages.
	Faults []error
	// Unchecked names what could stop a start and could not be looked at.
	Unchecked []string
	// Unknown has those of them without which pghuge does not stop the server.
	Unknown []string `json:",omitempty"`
	// PageSizeErr says why the binary rejects the wanted huge_page_size.
	PageSizeErr error
	// FirewallErr says why new TCP connections could not be held. It is nil too where only a try would tell.
	FirewallErr error `json:",omitempty"`
}

// NewestTested is the last version that pghuge is tested with, and whose start-up the gate's rules come from.
const NewestTested = 19

// Tested reports whether the cluster's defaults and file layouts are known: it is neither a later version nor a fork.
func (c *Cluster) Tested() bool { return c.Version <= NewestTested && c.Program == "" }

// Need is the size of the shared memory segment at the next start.
type Need struct {
	Bytes size.Bytes
	// Buffers is the part of it that is shared_buffers, and Rings the part that holds io_uring's queues.
	Buffers, Rings size.Bytes
	// Err says why Bytes is only an estimate. It is nil if the cluster's own binary gave the size.
	Err error
	// Rejected says that Err is the server's own refusal of its settings, so that a start would fail too.
	Rejected bool
	// Doubted says that the binary did give a size, but a smaller one than the running server has. Err has both.
	Doubted bool
}

// Pinned is the most pages that one crash recovery keeps from the pool. The queues need not begin where a page does.
func (n Need) Pinned(pageSize size.PageSize) size.Pages {
	if n.Rings == 0 {
		return 0
	}
	return pageSize.Cover(n.Rings) + 1
}
