package activity

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/parse"
)

// sessionQuery lists the sessions that may be busy; ordinary traffic stays in the server. A statement is sent as hex,
// since it is in its own database's encoding. The progress view knows an index build whose text was cut short.
//
// A session that is not tracked, or whose role ours may not look at, has no state, age or text. It still shows its
// transaction id, its snapshot and its locks. pg_locks is read only if some session is notable.
//
// The advisory lock is pgBackRest's, which it holds on the primary from before the start of a backup to its own end.
var sessionQuery = fmt.Sprintf(`
with locks as materialized (
select pid, min(virtualtransaction) as transaction, concat_ws(' ',
       case when bool_or(locktype = 'relation' and mode not in ('AccessShareLock', 'SIReadLock')) then 'write' end,
       case when bool_or(locktype = 'relation' and mode = 'ShareUpdateExclusiveLock') then 'maintenance' end,
       case when bool_or(relation = 'pg_extension'::regclass) and bool_or(relation = 'pg_depend'::regclass)
            then 'schema' end,
       case when bool_or(locktype = 'advisory' and granted and objsubid = 1
                         and (classid::int8 << 32 | objid::int8) = 12340078987004321)
            then 'backup' end) as kinds
  from pg_locks group by pid)
select 'session', pid, a.datname, backend_type, application_name, state, backend_xid is not null, s.relid is not null,
       floor(extract(epoch from now() - backend_start)), floor(extract(epoch from now() - xact_start)),
       floor(extract(epoch from now() - query_start)), case when notable then encode(substr(statement, 1, 4096), 'hex') end,
       backend_xmin is not null, xact_start < query_start, wait_event, may_back_up,
       case when notable then (select transaction from locks l where l.pid = a.pid) end,
       case when notable then (select kinds from locks l where l.pid = a.pid) end
  from pg_stat_activity a
  left join pg_stat_progress_create_index p using (pid)
  left join pg_stat_get_subscription(null) s using (pid),
       textsend(coalesce(p.command, query)) statement,
       lateral (select
           coalesce(state, 'disabled') = 'disabled' or s.relid is not null
           or application_name ~ '^(pg_|pgBackRest|barman)|db$' or backend_type like 'datachecksum%%'
           or wait_event in ('CheckpointStart', 'CheckpointDone', 'BackupWaitWalArchive')
           or (backend_xid is not null or state = 'active') and xact_start <= now() - interval '%[1]d s'
           or state = 'active' and query_start <= now() - interval '%[1]d s'
           or backend_xid is null and backend_xmin is not null and xact_start < query_start
           or encode(statement, 'escape') ~* 'pg_(backup_st|start_backup|stop_backup)|concurrently|to prevent wraparound'
           as notable,
           has_function_privilege(usesysid, coalesce(to_regproc('pg_backup_start'), to_regproc('pg_start_backup')), 'execute')
           as may_back_up) judged
 where pid <> pg_backend_pid() and a.datid is not null and backend_type is distinct from 'parallel worker'
   and (usesysid is not null or backend_type is not null) and (notable or may_back_up)
 order by pid`, int(longWork.Seconds()))

// session is a row of sessionQuery.
type session struct {
	pid                                int
	database, kind, application, state string
	hasWritten, copiesTable            bool
	connected, inTransaction, inQuery  time.Duration
	// text is what runs now, or else what ran last, and statements the same in parts.
	text       string
	statements []statement
	// pastFirstStatement says that its transaction began before its latest statement.
	hasSnapshot, pastFirstStatement bool
	waitEvent                       string
	// mayBackUp says that its role may start a backup.
	mayBackUp bool
	// transaction is the virtual id, which every transaction has.
	transaction string
	locks       []string
}

// The kinds of locks, as sessionQuery names them.
const (
	// writeLock is any lock on a relation that a plain read does not take.
	writeLock = "write"
	// maintenanceLock is that of VACUUM, ANALYZE and all that is done CONCURRENTLY.
	maintenanceLock = "maintenance"
	// schemaLock is on the catalogs that pg_dump reads first. It keeps those locks to its end.
	schemaLock = "schema"
	// backupLock is pgBackRest's.
	backupLock = "backup"
)

func readSessions(rows [][]string) (sessions []session) {
	for _, row := range rows {
		text, _ := hex.DecodeString(row[10])
		sessions = append(sessions, session{
			pid: int(parse.Int(row[0])), database: row[1], kind: row[2], application: row[3], state: row[4],
			hasWritten: row[5] == "t", copiesTable: row[6] == "t",
			connected: wholeSeconds(row[7]), inTransaction: wholeSeconds(row[8]), inQuery: wholeSeconds(row[9]),
			text: string(text), statements: splitStatements(string(text)),
			hasSnapshot: row[11] == "t", pastFirstStatement: row[12] == "t", waitEvent: row[13], mayBackUp: row[14] == "t",
			transaction: row[15], locks: strings.Fields(row[16]),
		})
	}
	return sessions
}

func (s session) holds(lock string) bool { return slices.Contains(s.locks, lock) }

// isActive includes a call through the fast path, by which large objects are read.
func (s session) isActive() bool { return s.state == "active" || s.state == "fastpath function call" }

// isHidden reports whether the session has track_activities off, or a role that ours may not look at.
func (s session) isHidden() bool { return s.state == "disabled" || s.state == "" }

// isReplication is for what resumes by itself after a restart, apart from the first copy of a table.
func (s session) isReplication() bool {
	return s.kind == "walsender" || strings.HasPrefix(s.kind, "logical replication")
}

// ran reports whether one of its latest statements begins with any of these.
func (s session) ran(beginnings ...string) bool {
	return slices.ContainsFunc(s.statements, func(st statement) bool { return slices.ContainsFunc(beginnings, st.startsWith) })
}

// mentions reports whether its latest statements have any of these words outside their strings and comments.
func (s session) mentions(words ...string) bool {
	return slices.ContainsFunc(slices.Concat(s.statements...), func(word string) bool { return slices.Contains(words, word) })
}
