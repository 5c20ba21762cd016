package activity

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// judge tells what a restart would ruin in a session, by the session's row and by what the server's processes show.
type judge struct {
	backups backupStates
	// suspectsBackups makes a possible backup count as one, where backups could not be read.
	suspectsBackups bool
	isStandby       bool
	processes       map[int]postmaster.Child
}

func newJudge(h machine.Host, c *cluster.Cluster, children []postmaster.Child) judge {
	j := judge{isStandby: hasKind(children, "startup"), processes: map[int]postmaster.Child{}}
	for _, child := range children {
		j.processes[child.PID] = child
	}
	j.backups = readBackupStates(h, c, children)
	// Another user's plan would show a wait that root's apply will not have.
	j.suspectsBackups = j.backups.unread != nil && os.Geteuid() == 0
	return j
}

func (j judge) sightings(sessions []session) (seen []sighting) {
	for _, s := range sessions {
		if work, age := j.work(s); work != (cluster.Work{}) {
			seen = append(seen, sighting{work, s.pid, s.database, age})
		}
	}
	return seen
}

// work is what a restart would ruin or cut in the session and how long that has run, or zero.
func (j judge) work(s session) (cluster.Work, time.Duration) {
	switch {
	case s.kind == "autovacuum worker":
		return s.autovacuum(), s.inTransaction
	case strings.HasPrefix(s.kind, "datachecksum"):
		return runningWork("a change of data checksums"), s.connected
	case j.inBackup(s):
		return cmp.Or(backupTools[s.application], sessionBackup), 0
	case s.isDump():
		return cmp.Or(dumpTools[s.application], dump), s.inTransaction
	case s.connected >= longWork && s.copiesTable:
		return initialCopy, s.connected
	}
	if work := j.toolAtWork(s); work != (cluster.Work{}) {
		return work, s.connected
	}
	if work := s.maintenance(); work != (cluster.Work{}) {
		return work, s.inQuery
	}
	switch {
	case s.isReplication():
		return cluster.Work{}, 0
	case j.suspects(s):
		what := fmt.Sprintf("a session may be in a backup, which pghuge cannot rule out: %v", j.backups.unread)
		return cluster.Work{ID: finding.BackupRunning, What: what}, s.connected
	case s.isHidden():
		return j.hiddenWork(s), 0
	}
	return s.longTransaction()
}

// autovacuum has the one kind that the server needs done, and that begins again at the start of its table.
func (s session) autovacuum() cluster.Work {
	if strings.HasSuffix(s.text, "(to prevent wraparound)") {
		return cluster.Work{ID: finding.WorkCut, What: "an autovacuum to prevent wraparound"}
	}
	return cluster.Work{}
}

// inBackup reports whether the session is starting a backup, is in one or is stopping one.
func (j judge) inBackup(s session) bool {
	if slices.Contains(j.backups.running, s.pid) || s.awaitsBackupStep() {
		return true
	}
	var calls []backupCall
	for _, statement := range s.statements {
		calls = append(calls, statement.backupCalls()...)
	}
	switch {
	case s.isActive() && len(calls) > 0:
		return true
	case j.backups.unread == nil:
		return false
	}
	return len(calls) > 0 && calls[len(calls)-1] == startsSessionBackup
}

// awaitsBackupStep finds a start that waits for its checkpoint and a stop that waits for the archiver, whatever has
// called them. The session's own state says "no backup" during both.
func (s session) awaitsBackupStep() bool {
	awaitsCheckpoint := s.waitEvent == "CheckpointStart" || s.waitEvent == "CheckpointDone"
	hasOtherCause := s.kind != "client backend" || s.application == "pghuge" || s.ran("checkpoint", "create", "drop", "alter")
	return s.waitEvent == "BackupWaitWalArchive" || awaitsCheckpoint && !hasOtherCause
}

// managerNames are the application names of what manages a server. It has the right to start a backup, and no use for it.
var managerNames = []string{"pghuge", "Patroni", "Patroni heartbeat", "Patroni restapi", "repmgr", "repmgrd"}

func (j judge) suspects(s session) bool {
	isLasting := s.connected >= time.Second || s.state == ""
	couldBeBackup := s.mayBackUp && isLasting && !slices.Contains(managerNames, s.application)
	return j.suspectsBackups && couldBeBackup
}

// isDump knows a dump under any name: one snapshot, in which it reads the schema or copies tables out.
func (s session) isDump() bool {
	readsOneSnapshot := s.hasSnapshot && !s.hasWritten && !s.isReplication()
	switch {
	case !readsOneSnapshot:
		return false
	case dumpTools[s.application].ID == finding.BackupRunning:
		return true
	case s.isHidden():
		return s.holds(schemaLock)
	}
	copiesOutForLong := s.ran("copy") && !s.holds(writeLock) && s.inTransaction >= longWork
	return s.pastFirstStatement && (s.holds(schemaLock) || copiesOutForLong)
}

// toolAtWork goes by a session's name, but only while the session behaves as that tool does. A pooler's connection
// keeps the name that its last client gave it.
func (j judge) toolAtWork(s session) cluster.Work {
	// These tools send one statement after another, so a look may fall between two.
	hasJustWorked := s.inQuery < longWork && len(s.statements) > 0 && !s.mentions("application_name")
	isAtWork := s.isActive() || s.hasWritten || hasJustWorked
	copiesFromStandby := j.isStandby && s.isPgBackRestOnStandby()
	switch {
	case s.application == pgBackRest && (s.holds(backupLock) || copiesFromStandby):
		return backupTools[pgBackRest]
	case s.application == "pg_dump" && !s.isActive():
		return cluster.Work{} // it is in its snapshot from its first moments to its end
	case isAtWork && s.connected >= longWork && slices.Contains(maintenanceTools, s.application):
		return runningWork(s.application)
	case isAtWork:
		return dumpTools[s.application]
	}
	return cluster.Work{}
}

// isPgBackRestOnStandby knows the session that pgBackRest keeps on a standby whose files it copies. The backup is started
// on the primary, but fails if this session ends. It waits for replay, and later only checks that the server is there.
func (s session) isPgBackRestOnStandby() bool {
	return s.mentions("pg_is_in_recovery", "pg_last_wal_replay_lsn", "pg_control_checkpoint", "clock_timestamp",
		"max_parallel_workers_per_gather")
}

func (s session) maintenance() cluster.Work {
	for _, statement := range s.statements {
		name, leavesDamage := statement.maintenance()
		worthWaiting := name != "" && (leavesDamage || s.inQuery >= longWork)
		switch {
		case !s.isActive() || !worthWaiting:
		case s.kind == "walsender":
			return initialCopy
		default:
			return runningWork(name)
		}
	}
	return cluster.Work{}
}

// longTransaction goes by locks too, since a write has no transaction id until its first row.
func (s session) longTransaction() (cluster.Work, time.Duration) {
	writes := s.hasWritten || s.isActive() && s.holds(writeLock)
	switch {
	case writes && s.inTransaction >= longWork:
		return cluster.Work{ID: finding.WorkRunning, What: "a long write transaction is open"}, s.inTransaction
	case s.isActive() && s.inQuery >= longWork:
		return cluster.Work{ID: finding.WorkCut, What: "a long query"}, s.inQuery
	case s.hasSnapshot && s.inTransaction >= longWork:
		return cluster.Work{ID: finding.WorkCut, What: "a long read-only transaction"}, s.inTransaction
	}
	return cluster.Work{}, 0
}

// hiddenWork judges a session that shows neither its statement nor its age. The gate finds out the age of a
// work-unknown by looking again, so its text is the same for as long as the transaction lasts, and no longer.
func (j judge) hiddenWork(s session) cluster.Work {
	process := j.processes[s.pid]
	if process.Is("walsender") || process.Is("logical replication") {
		return cluster.Work{}
	}
	if work, onceLong := titleWork(process); work != (cluster.Work{}) && !onceLong {
		return work
	}
	isKnownShort := s.kind != "" && s.connected < longWork // a role that may not look is not told the kind or the age
	mayBeLongWork := s.hasWritten || s.holds(writeLock) || slices.Contains([]string{"COPY", "CALL", "DO"}, process.Command())
	switch {
	case s.holds(maintenanceLock):
		return runningWork("maintenance of a table")
	case isKnownShort:
		return cluster.Work{}
	case mayBeLongWork:
		what := fmt.Sprintf("a session that does not show its age is at work (pid %d, transaction %s)", s.pid, s.transaction)
		return cluster.Work{ID: finding.WorkUnknown, What: what}
	case s.hasSnapshot:
		return cluster.Work{ID: finding.WorkCut, What: "a query that does not show its age"}
	}
	return cluster.Work{}
}
