package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestABackupIsSeenWhateverItsSessionRanLast(t *testing.T) {
	const backup = "backup-running: a session has started a backup"
	for _, major := range []int{12, 15, 19} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major, "fsync = off").Start()
			start, stop := backupCalls(major)
			for _, name := range []string{"pg_dump", "pg_restore", "barman", "pg_probackup", "pgBackRest [backup]"} {
				connect(t, c, "set application_name = '"+name+"'")
			}
			c.SQL("create function begin_it() returns pg_lsn language sql as $$" + start + "$$")
			session := connect(t, c, "set track_activities = off", "select begin_it()", "show data_directory")
			wantBusy(t, c, backup)
			withoutLogin(t, c, func() { wantBusy(t, c, backup) })
			session.run(stop)
			wantBusy(t, c)
		})
	}
}

func TestABackupIsSeenOnAStandbyAndWhileItStarts(t *testing.T) {
	const backup = "backup-running: a session has started a backup"
	rig.Real(t)
	primary := rig.NewClusterOf(t, 18, "fsync = off").Start()
	standby := streamingCopy(t, 18, primary)
	start, _ := backupCalls(18)
	connect(t, standby, start, "select 1")
	wantBusy(t, standby, backup)
	wantBusy(t, primary)

	// A spread checkpoint of this many buffers takes minutes.
	primary.SQL("create table dirty as select generate_series(1, 500000)")
	connect(t, primary, "prepare slow as select pg_backup_start('secret')").send("execute slow")
	awaitRow(t, primary, "pg_stat_activity where wait_event = 'CheckpointDone'")
	wantBusy(t, primary, backup)
}

func TestADumpIsSeenUnderAnyName(t *testing.T) {
	for _, major := range []int{12, 19} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major, "fsync = off").Start()
			for _, options := range []string{"application_name=nightly", "application_name=nightly options=-ctrack_activities=off"} {
				finish := dumpHalfway(t, c, "--dbname", options)
				wantBusy(t, c, "backup-running: a dump is running")
				finish()
				awaitRow(t, c, "pg_stat_activity having count(*) filter (where application_name = 'nightly') = 0")
			}
			wantBusy(t, c)
		})
	}
}

// slowAutovacuum gives autovacuum a table that takes it minutes, and waits until it is at it.
func slowAutovacuum(t *testing.T, c *rig.Cluster, moreOptions string) {
	c.SQL("create table swept with (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1" + moreOptions +
		") as select generate_series(1, 200000) n")
	c.SQL("update swept set n = 0")
	if strings.Contains(moreOptions, "freeze") {
		c.SQL("do $$ begin for i in 1..100001 loop perform txid_current(); commit; end loop; end $$")
	}
	awaitRow(t, c, "pg_stat_activity where query like 'autovacuum: %swept%'")
}

func TestAVacuumAgainstWraparoundIsNamed(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "fsync = off", "autovacuum_naptime = 1").Start()
	slowAutovacuum(t, c, ", autovacuum_enabled = off, autovacuum_freeze_max_age = 100000")
	plan(t, "--pgdata", c.DataDir).Want(0, "planned").WantFinding("warning", "work-cut", "wraparound")
	wantBusy(t, c)
}

func TestAConcurrentRepackIsBusy(t *testing.T) {
	rig.Real(t)
	c := rig.NewClusterOf(t, 19, "fsync = off", "wal_level = logical").Start()
	c.SQL("create table packed (secret int primary key)")
	connect(t, c, "begin", "select from packed")
	connect(t, c).send("repack (concurrently) packed")
	awaitRow(t, c, "pg_locks where relation = 'packed'::regclass and not granted")
	wantBusy(t, c, "work-running: REPACK CONCURRENTLY")
}

func TestALoginThatMayNotSeeOtherSessionsStillFindsTheirWork(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "fsync = off").Start()
	c.SQL("create role watcher login; create table kept (n int)")
	rig.Policy(t, "[postgres]\nuser = \"watcher\"")
	start, _ := backupCalls(rig.DebianMajor(t))
	connect(t, c, start, "select 1")
	connect(t, c, "begin", "insert into kept values (1)")
	connect(t, c, "begin", "table kept")
	dumpHalfway(t, c)
	wantBusy(t, c, "backup-running: has started a backup", "backup-running: pg_dump", "work-unknown: 1 transaction to end")
}
