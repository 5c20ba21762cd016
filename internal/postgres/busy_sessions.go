package postgres

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
)

// sessionQuery lists the sessions that may be busy; ordinary traffic stays in the server. A statement is sent as hex,
// since it is in its own database's encoding. The progress view knows an index build whose text was cut short.
var sessionQuery = fmt.Sprintf(`
select 'session', pid, a.datname, backend_type, application_name, state, backend_xid is not null, s.relid is not null,
       floor(extract(epoch from now() - backend_start)), floor(extract(epoch from now() - xact_start)),
       floor(extract(epoch from now() - query_start)), encode(substr(statement, 1, 4096), 'hex')
  from pg_stat_activity a
  left join pg_stat_progress_create_index p using (pid)
  left join pg_stat_get_subscription(null) s using (pid),
       textsend(coalesce(p.command, query)) statement
 where pid <> pg_backend_pid() and backend_type not in ('autovacuum worker', 'parallel worker')
   and (state = 'disabled' or s.relid is not null or application_name ~ '^(pg_|pgBackRest|barman)|db$'
        or backend_xid is not null and xact_start <= now() - interval '%[1]d s'
        or state = 'active' and query_start <= now() - interval '%[1]d s'
        or encode(statement, 'escape') ~* 'pg_(backup_st|start_backup|stop_backup)|concurrently')
 order by pid`, int(longWork.Seconds()))

// session is a row of sessionQuery.
type session struct {
	pid                                int
	database, kind, application, state string
	hasWritten, copiesTable            bool
	connected, inTransaction, inQuery  time.Duration
	// statements are those that run now, or else those that ran last.
	statements []statement
}

// backupTools are the application names of programs that connect only for as long as they back up or restore.
var backupTools = map[string]Work{
	"pg_dump":             {finding.BackupRunning, "pg_dump is running"},
	"pg_dumpall":          {finding.BackupRunning, "pg_dumpall is running"},
	"pg_restore":          runningWork("pg_restore"),
	"pg_basebackup":       baseBackup,
	"pg_probackup":        {finding.BackupRunning, "pg_probackup is running"},
	"pgBackRest [backup]": {finding.BackupRunning, "a pgBackRest backup is running"},
	"barman_cloud_backup": barmanBackup,
}

var barmanBackup = Work{finding.BackupRunning, "a Barman backup is running"}

// maintenanceTools send a statement for each table, so they can run for long in statements that are all short.
var maintenanceTools = []string{"vacuumdb", "reindexdb", "clusterdb", "pg_repack"}

// readSessions finds the busy ones. untracked says that some have track_activities off.
func readSessions(rows [][]string) (seen []sighting, untracked bool) {
	for _, row := range rows {
		text, _ := hex.DecodeString(row[10])
		s := session{
			pid: int(atoi(row[0])), database: row[1], kind: row[2], application: row[3], state: row[4],
			hasWritten: row[5] == "t", copiesTable: row[6] == "t", statements: splitStatements(string(text)),
			connected: wholeSeconds(row[7]), inTransaction: wholeSeconds(row[8]), inQuery: wholeSeconds(row[9]),
		}
		untracked = untracked || s.state == "disabled"
		if work, age := s.work(); work != (Work{}) {
			seen = append(seen, sighting{work, s.pid, s.database, age})
		}
	}
	return seen, untracked
}

// work is what a restart would ruin in the session and how long that has run, or zero.
func (s session) work() (Work, time.Duration) {
	if work, ok := backupTools[s.application]; ok {
		return work, s.connected
	}
	if s.isBarmanBackup() {
		return barmanBackup, s.connected
	}
	if s.inBackup() {
		return sessionBackup, s.inQuery
	}
	if s.connected >= longWork && s.copiesTable {
		return initialCopy, s.connected
	}
	if s.connected >= longWork && slices.Contains(maintenanceTools, s.application) {
		return runningWork(s.application), s.connected
	}
	for _, statement := range s.statements {
		switch name, leavesDamage := statement.maintenance(); {
		case s.state != "active" || name == "" || s.inQuery < longWork && !leavesDamage:
		case s.kind == "walsender":
			return initialCopy, s.inQuery
		default:
			return runningWork(name), s.inQuery
		}
	}
	// A subscriber's apply workers are replication, which resumes by itself.
	if s.hasWritten && s.inTransaction >= longWork && !strings.HasPrefix(s.kind, "logical replication") {
		return Work{finding.WorkRunning, "a long write transaction is open"}, s.inTransaction
	}
	return Work{}, 0
}

// isBarmanBackup knows Barman's session by what follows its call: a rollback, and then a heartbeat.
// Its other commands, of which receive-wal never ends, connect under the same name.
func (s session) isBarmanBackup() bool {
	return s.application == "barman" && len(s.statements) == 1 &&
		slices.Contains([]string{"rollback", "select 1"}, strings.Join(s.statements[0], " "))
}

// inBackup goes by the session's latest statements: the server shows a non-exclusive backup nowhere else.
func (s session) inBackup() (in bool) {
	for _, statement := range s.statements {
		for _, call := range statement.backupCalls() {
			// The start waits for a checkpoint and the stop for the archiver, so either can run for long.
			in = s.state == "active" || call == startsSessionBackup
		}
	}
	return in
}
