package postgres

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Replication is a cluster's place among its copies, as its files and processes show it.
type Replication struct {
	// SystemID is the same for a primary and its standbys, and 0 where it cannot be read.
	SystemID uint64
	Standby  bool
	// Receives says that it has a WAL receiver.
	Receives bool
}

func (h Host) replication(i Instance, server *Server) Replication {
	r := Replication{
		SystemID: h.readControlHead(i).SystemID, Standby: h.files(i).Exists(filepath.Join(i.DataDir, "standby.signal")),
	}
	r.Receives = r.Standby && server != nil && h.walReceiver(server) != 0
	return r
}

func (h Host) walReceiver(server *Server) (pid int) {
	children := h.children(server.PID)
	if i := slices.IndexFunc(children, func(c child) bool { return c.is("walreceiver") }); i >= 0 {
		return children[i].pid
	}
	return 0
}

// Streams reports whether the server is a standby that is connected to its primary.
func (c Control) Streams(ctx context.Context) bool {
	server := c.Server(c.Instance)
	if !c.replication(c.Instance, server).Receives {
		return false
	}
	if status, err := c.SQL(ctx, c.Instance, server, queryTimeout,
		"select status from pg_stat_wal_receiver"); err == nil {
		return strings.TrimSpace(status) == "streaming"
	}
	// Without a login: a receiver that is refused ends at once.
	receiver := c.walReceiver(server)
	time.Sleep(time.Second)
	return receiver != 0 && receiver == c.walReceiver(server)
}

// AwaitStreaming waits until Streams holds.
func (c Control) AwaitStreaming(ctx context.Context) error {
	return c.wait(ctx, func() string {
		if c.Streams(ctx) {
			return ""
		}
		return "waiting to stream from its primary"
	})
}
