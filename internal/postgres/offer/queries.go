package offer

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/size"
)

// answers is what a server has said to each statement.
type answers struct {
	loginErr error
	results  map[string]sql.Result
}

func ask(ctx context.Context, login sql.Login, statements ...string) answers {
	results, err := login.Run(ctx, sql.Timeout, statements...)
	a := answers{loginErr: err, results: map[string]sql.Result{}}
	for i, result := range results {
		a.results[statements[i]] = result
	}
	return a
}

func (a answers) rows(statement string) (rows sql.Rows, known bool) {
	result, asked := a.results[statement]
	return result.Rows, asked && result.Err == nil
}

// why is the reason for which a question has no answer.
func (a answers) why() string {
	if a.loginErr != nil {
		return a.loginErr.Error()
	}
	return "the server does not say"
}

// A column that only some versions have is read from the row as JSON, where it is null on the others.

const serverQuery = `
select pg_is_in_recovery(), current_setting('default_transaction_read_only') = 'on',
       current_setting('synchronous_standby_names'), current_setting('synchronous_commit') not in ('off', 'local'),
       last_archived_time > pg_postmaster_start_time(),
       last_failed_time > greatest(last_archived_time, pg_postmaster_start_time()),
       current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
         - (select count(*) from pg_stat_get_activity(null) where datid is not null),
       pg_last_wal_replay_lsn()
  from pg_stat_get_archiver() as offer_server`

type serverState struct {
	inRecovery, readOnly, commitsWait bool
	standbyNames                      string
	// hasArchived and archiveFails are about the time since its start.
	hasArchived, archiveFails bool
	freeConnections           int64
	replayed                  string
}

func (a answers) server() (s serverState, known bool) {
	rows, _ := a.rows(serverQuery)
	if len(rows) != 1 {
		return s, false
	}
	row := rows[0]
	return serverState{
		inRecovery: row[0] == "t", readOnly: row[1] == "t", standbyNames: row[2], commitsWait: row[3] == "t",
		hasArchived: row[4] == "t", archiveFails: row[5] == "t", freeConnections: parse.Int(row[6]), replayed: row[7],
	}, true
}

// databaseQuery lists those that take logins, the ones in use first. A limit of -2 marks one that is half dropped.
const databaseQuery = `
select datname, datcollate, datctype,
       case when d ->> 'datlocprovider' = 'i' then coalesce(d ->> 'datlocale', d ->> 'daticulocale') end,
       concat_ws(' ', encoding, dattablespace, (select setconfig from pg_db_role_setting where setdatabase = oid and setrole = 0)),
       oid in (select datid from pg_stat_get_activity(null) where datid is not null) as in_use
  from pg_database offer_databases, to_jsonb(offer_databases) d
 where datallowconn and datconnlimit <> -2
 order by in_use desc, oid`

type database struct {
	name string
	kind databaseKind
	// inUse says that it has sessions.
	inUse bool
}

// databaseKind is all that the catalog says of how a login to a database is set up.
type databaseKind struct{ collate, ctype, icuLocale, rest string }

func (a answers) databases() (all []database, known bool) {
	rows, known := a.rows(databaseQuery)
	for _, row := range rows {
		all = append(all, database{row[0], databaseKind{row[1], row[2], row[3], row[4]}, row[5] == "t"})
	}
	return all, known
}

// senderQuery also finds how much WAL a sender has yet to send, where nothing keeps a checkpoint from removing it.
// The two segments on top are for a standby that is only a moment behind.
const senderQuery = `
select r.pid, r.application_name, r.state, r.sync_state in ('sync', 'quorum'), s.slot_name, s.slot_type = 'logical',
       s.temporary, r.flush_lsn - '0/0', r.replay_lsn - '0/0', extract(epoch from r.replay_lag)::bigint,
       case when not exists (select from pg_get_replication_slots() where restart_lsn <= r.sent_lsn)
             and unsent > greatest(kept + 2 * segment, pg_size_bytes('32MB')) then unsent end,
       r.sent_lsn - '0/0'
  from pg_stat_replication r left join pg_get_replication_slots() s on s.active_pid = r.pid,
       pg_size_bytes(current_setting('wal_segment_size')) segment,
       coalesce(pg_size_bytes(current_setting('wal_keep_size', true)), current_setting('wal_keep_segments', true)::int * segment) kept,
       pg_wal_lsn_diff(case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end, r.sent_lsn) unsent
 where 'offer_senders' is not null
 order by r.pid`

type sender struct {
	pid, application, state, slot   string
	synchronous, logical, temporary bool
	// replays is false for a client that only stores WAL.
	replays                 bool
	sent, flushed, replayed int64
	replayLag               time.Duration
	exposed                 size.Bytes
}

// senders reports false also for a login that may not see what they do.
func (a answers) senders() (all []sender, visible bool) {
	rows, known := a.rows(senderQuery)
	for _, row := range rows {
		all = append(all, sender{
			pid: row[0], application: row[1], state: row[2], synchronous: row[3] == "t", slot: row[4], logical: row[5] == "t",
			temporary: row[6] == "t", flushed: parse.Int(row[7]), replays: row[8] != "", replayed: parse.Int(row[8]),
			replayLag: time.Duration(parse.Int(row[9])) * time.Second, exposed: size.Bytes(parse.Int(row[10])), sent: parse.Int(row[11]),
		})
	}
	return all, known && !slices.ContainsFunc(all, func(s sender) bool { return s.state == "" })
}

// kind reports false for a client that need not come back: a backup, a table's first copy, or a tool that only stores.
func (s sender) kind() (kind cluster.ServiceKind, lasts bool) {
	if s.state != "streaming" && s.state != "catchup" {
		return "", false
	}
	if s.logical {
		passing := s.temporary || tableCopySlot.MatchString(s.slot) || s.application == "pg_recvlogical"
		return cluster.SubscriberService, !passing
	}
	return cluster.StandbyService, s.replays
}

func (s sender) serviceName() string {
	if s.logical {
		return s.slot
	}
	return s.application
}

const slotQuery = `
select slot_name, case when s ->> 'wal_status' = 'lost' then 'gone' else 'given' end,
       concat_ws(': ', 'it is invalidated', s ->> 'invalidation_reason')
  from pg_get_replication_slots() offer_slots, to_jsonb(offer_slots) s
 where not temporary and slot_name !~ '` + tableCopySlotPattern + `' and s ->> 'synced' is distinct from 'true'
 order by 1`

const subscriptionQuery = `
select subname,
       case when not subenabled then 'retired'
            when oid in (select subid from pg_stat_get_subscription(null) where relid is null and received_lsn is not null)
            then 'given' else 'absent' end,
       'its apply worker receives nothing'
  from pg_subscription offer_subscriptions
 order by 1`

// workerQuery goes by the names that libraries give the workers which run for as long as the server does.
const workerQuery = `
select distinct backend_type, 'given', ''
  from pg_stat_get_activity(null) offer_workers
 where backend_type ~* 'launcher|leader|master|supervisor'
   and backend_type not in ('autovacuum launcher', 'logical replication launcher')
   and backend_start < pg_postmaster_start_time() + interval '1 minute'
 order by 1`

const receiverQuery = "select status from pg_stat_wal_receiver"

const backlogQuery = "select pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn() as offer_backlog"

// redoQuery is apart from that for the sake of a role that may not call pg_control_checkpoint.
const redoQuery = "select greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - redo_lsn from pg_control_checkpoint()"

const listenQuery = "select current_setting('listen_addresses') as offer_listen"

// preloadQuery has the libraries that the sessions of a database or a role load. The database is "" for all.
const preloadQuery = `
select datname, split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1)
  from pg_db_role_setting offer_preloads left join pg_database on oid = setdatabase, unnest(setconfig) setting
 where setting ~ '^(session|local)_preload_libraries='`

// tableCopySlotPattern matches the slot that a subscription keeps while it copies one table.
const tableCopySlotPattern = `^pg_[0-9]+_sync_[0-9]+`

var tableCopySlot = regexp.MustCompile(tableCopySlotPattern)
