package standby

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/login"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/size"
)

const (
	// primaryPatience is for the primary's checkpoints, and replayPatience for the standby to get to the last of them.
	primaryPatience = time.Minute
	replayPatience  = 10 * time.Second
)

// A standby that is delayed or paused would not get to a new checkpoint.
const redoQuery = `
select greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - redo_lsn
  from pg_control_checkpoint()
 where current_setting('recovery_min_apply_delay') = '0' and not pg_is_wal_replay_paused()`

// mayCheckpointQuery asks whether this is the primary, whether the role may checkpoint, and whether that could remove
// WAL which a standby without a slot has yet to be sent. Where the role cannot see that, ours has to be the only one.
const mayCheckpointQuery = `
select case when pg_is_in_recovery() or system_identifier <> %d then 'the server is not its primary'
            when not exists (select from pg_roles where rolname = current_user and rolsuper
                                                     or rolname = 'pg_checkpoint' and pg_has_role(oid, 'usage'))
            then 'the role may not checkpoint'
            when (select max(pg_current_wal_lsn() - sent_lsn) > pg_size_bytes('32MB') or count(*) - count(sent_lsn) > 1
                    from pg_stat_replication where not exists (select from pg_replication_slots where active_pid = pid))
            then 'a standby without a slot may need the WAL that a checkpoint would remove'
            else 'yes' end
  from pg_control_system()`

// session runs statements on the primary, and returns the one value that they give.
type session func(ctx context.Context, statements ...string) (string, error)

// AdvanceRestartpoint leaves a standby's next start little to replay. That begins at its last restartpoint, and a
// restartpoint can only be made at a checkpoint of the primary's. An error says why there is no newer one.
// given is the policy's login, and all the host's clusters.
func AdvanceRestartpoint(ctx context.Context, t control.Control, c *cluster.Cluster, all []*cluster.Cluster, given cluster.Route) error {
	own := t.Login(ctx, c.Instance, c.Server)
	rows, err := own.Query(ctx, redoQuery)
	if err != nil || len(rows) != 1 || size.Bytes(parse.Int(rows[0][0])) <= cluster.ShortRedo {
		return err
	}

	t.Waiting("checkpointing on its primary")
	limited, cancel := context.WithTimeout(ctx, min(primaryPatience, t.Timeout))
	defer cancel()
	var primary session
	if local := localPrimary(limited, t.Host, c, all); local != nil {
		local.Route = login.Find(limited, t.Host, local, given)
		primary = localSession(t, local)
	} else if primary, err = remoteSession(limited, t.Host, c); err != nil {
		return err
	}
	checkpoint, err := checkpointOn(limited, primary, c.Replication.SystemID)
	if err != nil {
		return err
	}

	replay := t
	replay.Timeout = min(replayPatience, t.Timeout)
	err = replay.Wait(ctx, func() string {
		rows, err := own.Query(ctx, fmt.Sprintf("select pg_last_wal_replay_lsn() > '%s'", checkpoint))
		if err != nil || !slices.Contains(slices.Concat(rows...), "t") {
			return "replaying up to its primary's checkpoint"
		}
		return ""
	})
	if err != nil {
		return err
	}
	return t.Checkpoint(ctx)
}

// checkpointOn returns where the checkpoint's record is. The second pass takes what was written during the first.
func checkpointOn(ctx context.Context, primary session, systemID uint64) (pgcontrol.LSN, error) {
	answer, err := primary(ctx, fmt.Sprintf(mayCheckpointQuery, int64(systemID)))
	if err != nil {
		return 0, err
	}
	if answer != "yes" {
		return 0, fmt.Errorf("%.100s", answer)
	}
	answer, err = primary(ctx, "CHECKPOINT", "CHECKPOINT", "select checkpoint_lsn from pg_control_checkpoint()")
	if err != nil {
		return 0, err
	}
	checkpoint, ok := pgcontrol.ParseLSN(answer)
	if !ok {
		return 0, errors.New("its primary does not say where its checkpoint is")
	}
	return checkpoint, nil
}

func localSession(t control.Control, primary *cluster.Cluster) session {
	return func(ctx context.Context, statements ...string) (value string, err error) {
		results, err := t.Login(ctx, primary.Instance, primary.Server).Run(ctx, primaryPatience, statements...)
		for _, result := range results {
			err = errors.Join(err, result.Err)
			if len(result.Rows) == 1 {
				value = result.Rows[0][0]
			}
		}
		return value, err
	}
}
