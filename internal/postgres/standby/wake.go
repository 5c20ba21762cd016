// Package standby keeps replication's share of a restart short. It wakes a standby whose primary is back, and gives a
// standby that is about to stop a recent restartpoint.
package standby

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/settings"
)

// ErrUnreadEdit says that only a reload would wake a standby, and that a reload might do more than that.
var ErrUnreadEdit = errors.New("its configuration has an edit that it has not read, and a reload would activate that")

const loadedQuery = "select (extract(epoch from pg_conf_load_time()) * 1000000)::bigint"

// From version 14 a request to pause wakes the startup process. The server takes the request back within the same
// statement, whatever becomes of pghuge. A pause of someone else's stays.
const (
	pauseWakesSince = 14
	pauseAndResume  = "select pg_wal_replay_pause(), pg_wal_replay_resume() where not pg_is_wal_replay_paused()"
)

// Wake ends a standby's wait for wal_retrieve_retry_interval. It does nothing to one that has a WAL receiver.
func Wake(ctx context.Context, h machine.Host, i cluster.Instance) error {
	c := postmaster.Snapshot(h, i)
	if c.Server == nil || !c.Replication.Standby || c.Replication.Receives {
		return nil
	}
	children := postmaster.Children(h, c.Server.PID)
	at := slices.IndexFunc(children, func(p postmaster.Child) bool { return p.Is("startup") && !p.HasPeer() })
	if at < 0 {
		return nil
	}

	login := h.Login(ctx, i, c.Server)
	var loaded time.Time
	rows, loginErr := login.Query(ctx, loadedQuery)
	if loginErr == nil && len(rows) == 1 {
		loaded = time.UnixMicro(parse.Int(rows[0][0]))
	}
	if !settings.MayHaveUnreadEdit(h, c, loaded) {
		// The postmaster would also read pg_hba.conf and the certificates. The startup process reads only the settings.
		return postmaster.Signal(ctx, h, i, "HUP", children[at].PID)
	}
	if loginErr != nil || i.Version < pauseWakesSince {
		return ErrUnreadEdit
	}
	if _, err := login.Query(ctx, pauseAndResume); err != nil {
		return errors.Join(ErrUnreadEdit, err)
	}
	return nil
}
