// Package machine is the host that the clusters are on: its files, programs, service manager and accounts.
// Whatever belongs to a cluster is read and run with its owner's rights.
package machine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
)

// Host is the ways to reach the machine. Tests replace each of them.
type Host struct {
	Root safefile.Root
	Run  command.Runner
	// Systemd is nil where systemd is not running.
	Systemd systemd.Manager
	// SQL is nil but on a simulated host.
	SQL sql.StandIn
}

// Files is the tree as the owner sees it.
func (h Host) Files(i cluster.Instance) safefile.Root { return h.Root.As(&i.Owner) }

// IsDataDir reports whether a path, as another program's configuration has it, leads to a cluster's data directory.
func (h Host) IsDataDir(i cluster.Instance, path string) bool {
	resolved, _ := h.Files(i).Resolve(filepath.Clean(strings.TrimSpace(path)))
	return resolved == i.DataDir
}

// Login is the way in to a cluster's running server.
func (h Host) Login(ctx context.Context, i cluster.Instance, s *cluster.Server) sql.Login {
	login := sql.Login{
		Files: h.Files(i), Home: h.Home(ctx, i.Owner), Port: s.Port, Version: i.Version, StandIn: h.SQL,
		Socket: cmp.Or(i.Route.Socket, s.Socket), User: cmp.Or(i.Route.User, i.Owner.Name), Database: i.Route.Database,
	}
	const closed = "the server takes no connections"
	if !s.Ready() {
		login.Refusal = errors.New(closed)
	} else if s.Phase == "standby" || s.Socket == "" {
		login.Refusal = sql.DeniedError(closed)
	}
	return login
}

// Home is a user's home directory, or "".
func (h Host) Home(ctx context.Context, u safefile.User) string {
	account, _, err := h.account(ctx, strconv.Itoa(u.UID))
	if err != nil {
		return ""
	}
	return account.HomeDir
}

// CanActAs reports whether we have, or can take, a user's rights.
func CanActAs(u safefile.User) bool { return os.Geteuid() == 0 || os.Geteuid() == u.UID }
