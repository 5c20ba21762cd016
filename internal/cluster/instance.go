// Package cluster is what is known of a PostgreSQL cluster, as plain data. It reads nothing and runs nothing.
package cluster

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
)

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
	// Route is found only for a server that may be restarted.
	Route Route `json:"login,omitzero"`
}

// Route is where and as whom pghuge logs in. What is empty is as usual: the first socket, the owner's name, and postgres.
type Route struct {
	Socket   string `json:"socket,omitempty"`
	User     string `json:"user,omitempty"`
	Database string `json:"database,omitempty"`
}

// IsCalled reports whether name is one of the ways to call the cluster.
func (i Instance) IsCalled(name string) bool {
	return name != "" && slices.Contains([]string{
		i.Name, i.DataDir, i.Debian, strings.Replace(i.Debian, "/", "-", 1), i.Unit,
		strings.TrimSuffix(i.Unit, ".service"),
	}, name)
}

// Path is that of one of the cluster's programs.
func (i Instance) Path(name string) string {
	if name == "postgres" && i.Program != "" {
		name = i.Program
	}
	return filepath.Join(i.BinDir, name)
}

// SetProgram takes the server's program, and the directory of all others, from a path.
func (i *Instance) SetProgram(path string) {
	i.BinDir = filepath.Dir(path)
	i.Program = filepath.Base(path)
	if i.Program == "postgres" || i.Program == "postmaster" {
		i.Program = ""
	}
}

// Command runs one of the cluster's programs as its owner, in the environment of its next start.
func (i Instance) Command(program string, args ...string) command.Spec {
	return command.Spec{
		Args: append([]string{i.Path(program)}, args...), User: &i.Owner, Env: append(slices.Clone(i.Env), "LC_ALL=C"),
	}
}

// Option is a setting's value on the next start's command line.
func (i Instance) Option(name string) string {
	return pgconf.Config{}.With(pgconf.ParseCommandLine(i.Options).Settings).Value(name, "")
}

// RunsAs reports whether a postmaster is this cluster's.
func (i Instance) RunsAs(p Postmaster) bool { return p.User.UID == i.Owner.UID && p.Cwd == i.DataDir }

// DebianDir has the configuration of the clusters in Debian's layout.
const DebianDir = "/etc/postgresql"

// AddedByDebian are the settings that pg_ctlcluster may put on the command line by itself.
var AddedByDebian = []string{"config_file", "hba_file", "ident_file", "external_pid_file", "unix_socket_directories"}

// EarlierValuesDir is root's, so that no owner can plant a link in it. A reboot empties it.
const EarlierValuesDir = "/run/pghuge-last-resort"

// EarlierValuesPath names a file in which a last resort keeps values off the command line.
func EarlierValuesPath(i Instance, suffix string) string {
	digest := sha256.Sum256([]byte(i.DataDir))
	return fmt.Sprintf("%s/%x.%s", EarlierValuesDir, digest[:8], suffix)
}

// EarlierValuesFile is the config_file of such a start.
func EarlierValuesFile(i Instance) string { return EarlierValuesPath(i, "conf") }

// InDir makes path absolute against dir.
func InDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
