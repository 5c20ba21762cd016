package postmaster

import (
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
)

// Replication finds a cluster's place among its copies. Its server may be nil.
func Replication(h machine.Host, i cluster.Instance, server *cluster.Server) cluster.Replication {
	r := cluster.Replication{
		SystemID: pgcontrol.Read(h, i).SystemID, Standby: h.Files(i).Exists(filepath.Join(i.DataDir, "standby.signal")),
	}
	r.Receives = r.Standby && server != nil && WALReceiver(h, server) != 0
	return r
}

// WALReceiver is the pid of the server's WAL receiver, or 0.
func WALReceiver(h machine.Host, server *cluster.Server) (pid int) {
	children := Children(h, server.PID)
	if i := slices.IndexFunc(children, // WALReceiver is the pid of the server's WAL receiver, or 0.
		func(c Child) bool { return c.Is("walreceiver") }); i >= 0 {
		return children[i].PID
	}
	return 0
}
