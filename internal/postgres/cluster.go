// Package postgres finds PostgreSQL clusters, asks their own binaries what the
// next start needs, and stops and starts them. Whatever belongs to a cluster is
// read and run with its owner's rights.
package postgres

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Host is the machine that the clusters are on.
type Host struct {
	Root safefile.Root
	Run  command.Runner
	// Systemd is nil where systemd is not running.
	Systemd systemd.Manager
	Answers Answers
}

// Instance is all that it takes to start a cluster. The journal keeps it, so
// that a later run can start a server that this one stopped.
type Instance struct {
	Name    string `json:"name"`
	DataDir string `json:"data_dir"`
	// Home is what -D names: the data directory, or one that holds only configuration.
	Home       string        `json:"home"`
	ConfigFile string        `json:"config_file"`
	BinDir     string        `json:"bindir"`
	Version    int           `json:"version"`
	Owner      safefile.User `json:"owner"`

	Launcher Launcher `json:"launcher"`
	// Unit is the cluster's own service, if it has one, whether or not that started it.
	Unit string `json:"unit,omitempty"`
	// Dependents are the active units that systemd stops along with Unit, and does not start again.
	Dependents []string `json:"dependents,omitempty"`
	// Debian is "17/main" for a cluster in Debian's layout.
	Debian string `json:"debian,omitempty"`
	// Options is the next start's command line without -D, and Env its environment.
	Options  []string `json:"options,omitempty"`
	Env      []string `json:"env,omitempty"`
	LogFile  string   `json:"log_file,omitempty"`
	OOMScore string   `json:"oom_score,omitempty"`
	// Attributes are those of the running server, for a start that no unit makes.
	Attributes kernel.Attributes `json:"attributes,omitzero"`
	// Program is the name of a fork's server program, and "" for postgres.
	Program string `json:"program,omitempty"`
}

// Bare is the instance as the first release saw it, whose saved plans go stale on any difference.
func (i Instance) Bare() Instance {
	if i.Attributes = (kernel.Attributes{}); i.Launcher != ByPgCtl && i.Launcher != ByPatroni {
		i.OOMScore = ""
	}
	return i
}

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
	// Roams says that the supervisor may start the server on another host, from the same files.
	Roams bool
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
	// Restart is filled in by Rehearse, and Impact by Assess.
	Restart Rehearsal
	Impact  Impact

	unit    *systemd.Unit
	process *process
}

// Answers reports whether name is one of the ways to call the cluster.
func (i Instance) Answers(name string) bool {
	return name != "" && slices.Contains([]string{
		i.Name, i.DataDir, i.Debian, strings.Replace(i.Debian, "/", "-", 1), i.Unit,
		strings.TrimSuffix(i.Unit, ".service"),
	}, name)
}

func (i Instance) program(name string) string {
	if name == "postgres" && i.Program != "" {
		name = i.Program
	}
	return filepath.Join(i.BinDir, name)
}

// setProgram takes the server's program, and the directory of all others, from a path.
func (i *Instance) setProgram(path string) {
	if i.BinDir, i.Program = filepath.Dir(path), filepath.Base(path); i.Program == "postgres" || i.Program == "postmaster" {
		i.Program = ""
	}
}

// command runs one of the cluster's programs as its owner, in the environment of its next start.
func (i Instance) command(program string, args ...string) command.Spec {
	return command.Spec{
		Args: append([]string{i.program(program)}, args...), User: &i.Owner, Env: append(slices.Clone(i.Env), "LC_ALL=C"),
	}
}

// files is the tree as the owner sees it.
func (h Host) files(i Instance) safefile.Root { return h.Root.As(&i.Owner) }

// inDir makes path absolute against dir.
func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
