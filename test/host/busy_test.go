package host

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// buildIndex starts a concurrent build, which cannot end until the returned session commits.
func buildIndex(t *testing.T, c *rig.Cluster) (builder, blocker *sqlSession) {
	c.SQL("create table indexed (secret int)")
	blocker = connect(t, c, "begin isolation level repeatable read", "select")
	builder = connect(t, c).send("create index concurrently built on indexed (secret)")
	awaitRow(t, c, "pg_stat_progress_create_index where phase = 'waiting for old snapshots'")
	return builder, blocker
}

// dumpHalfway starts a pg_dump that is held up by its full pipe. finish reads the rest.
func dumpHalfway(t *testing.T, c *rig.Cluster, args ...string) (finish func() string) {
	c.SQL("create table if not exists big as select repeat('x', 100) from generate_series(1, 5000)")
	cmd := c.Command("pg_dump", args...)
	out, err := cmd.StdoutPipe()
	rig.Must(t, err)
	inBackground(t, cmd)
	_, err = out.Read(make([]byte, 1))
	rig.Must(t, err)
	return func() string {
		rest, err := io.ReadAll(out)
		rig.Must(t, errors.Join(err, cmd.Wait()))
		return string(rest)
	}
}

func TestBackupsDumpsAndIndexBuildsAreBusyAtOnce(t *testing.T) {
	for _, major := range []int{12, 15, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major, "fsync = off", "listen_addresses = '127.0.0.1'").Start()
			other := rig.NewClusterOf(t, major).Start()
			start, stop := backupCalls(major)
			backup := connect(t, c, start)
			wantBusy(t, c, "backup-running: a session has started a backup")
			backup.run(stop)
			if major < 15 {
				connect(t, c, "select pg_start_backup('secret', true)")
				wantBusy(t, c, "backup-running: an exclusive backup")
				withoutLogin(t, c, func() { wantBusy(t, c, "backup-running: an exclusive backup") })
				c.SQL("select pg_stop_backup()")
			}
			wantBusy(t, c)

			connect(t, c, "set application_name = 'pgBackRest [backup]'", start, "select clock_timestamp()")
			connect(t, c, "set application_name = barman", "begin", start, "rollback")
			inBackground(t, c.Command("pg_basebackup", "-r", "32k", "-X", "none", "-c", "fast", "-D", c.DataDir+".copy"))
			awaitRow(t, c, "pg_stat_replication where state = 'backup'")
			buildIndex(t, c)
			dumpHalfway(t, c)
			dumpHalfway(t, c, "-h", "127.0.0.1")
			wantBusy(t, c, "backup-running: pgBackRest", "backup-running: Barman", "backup-running: a base backup",
				"backup-running: pg_dump is running", "work-running: a concurrent index build")
			withoutLogin(t, c, func() {
				wantBusy(t, c, "backup-running: a base backup", "backup-running: pg_dump", "backup-running: has started a backup",
					"work-running: CREATE INDEX")
			})
			withoutLogin(t, other, func() { wantBusy(t, other) })
		})
	}
}

func replicating(t *testing.T, major int, archiveCommand string) *rig.Cluster {
	return rig.NewClusterOf(t, major, "fsync = off", "wal_level = logical", "wal_sender_timeout = 0",
		"max_prepared_transactions = 1", "archive_mode = on", "archive_command = '"+archiveCommand+"'").Start()
}

// withLongWork starts a server with everything that is busy only with age.
func withLongWork(t *testing.T, major int) *rig.Cluster {
	c := replicating(t, major, "sleep 600")
	c.SQL("create table locked (n int); create table fed (n int)")
	// A slot cannot be made while a write transaction is open.
	decoder, receiver := decode(t, c), receiveWAL(t, c)
	neverConfirm(t, c, "pgoutput")
	neverConfirm(t, c, "test_decoding")
	subscribe(t, c, `create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(600); end';
		create trigger slow before insert on news for each row execute function slow();
		alter table news enable always trigger slow`)
	awaitRow(t, c, "pg_stat_activity where wait_event = 'PgSleep'")
	rig.Must(t, errors.Join(decoder.Process.Signal(syscall.SIGSTOP), receiver.Process.Signal(syscall.SIGSTOP)))
	c.SQL("insert into fed values (1); select pg_switch_wal()")

	for range 3 {
		connect(t, c, "begin", "insert into fed values (length('secret'))")
	}
	connect(t, c, "begin", "lock locked in share mode")
	connect(t, c).send("vacuum full locked")
	connect(t, c).send("copy fed from stdin")
	connect(t, c).send("insert into fed select count(*) from pg_sleep(600)")
	connect(t, c).send("with later as (insert into fed select count(*) from pg_sleep(600) returning n) table later")
	connect(t, c).send("select 'secret' from pg_sleep(600)")
	return c
}

// withOrdinaryTraffic starts a server with everything that looks like work and is not, and its standby.
func withOrdinaryTraffic(t *testing.T, major int) (c, standby *rig.Cluster) {
	c = replicating(t, major, "sleep 0.1")
	standby = streamingCopy(t, major, c, "recovery_min_apply_delay = '1h'")
	decode(t, c)
	receiveWAL(t, c)
	subscribe(t, c, "")
	awaitRow(t, c, "pg_stat_replication where application_name = 'news' and state = 'streaming'")
	connect(t, c, "create index concurrently on news (n)")
	connect(t, c, "vacuum full news")
	rig.Await(t, "the table is copied", func() bool {
		return c.Run("psql", "-Xd", "reader", "-c", "select 1 / count(*) from pg_subscription_rel where srsubstate = 'r'") == nil
	})
	connect(t, c, "begin", "select count(*) from news")
	connect(t, c, "select 'pg_backup_start(', 'pg_start_backup(1, true, false)'")
	connect(t, c).send("select pg_sleep(600), '; create index concurrently' /* ; vacuum */")
	connect(t, c, "begin", "insert into news values (2)", "prepare transaction 'kept'")
	load := c.Command("pgbench", "-n", "-c", "4", "-R", "100", "-T", "600", "-f",
		c.Write("load.sql", "begin; insert into news select generate_series(1, 10); select pg_sleep(0.02); commit;"))
	inBackground(t, load)
	return c, standby
}

func TestLongWorkAndStalledClientsAreBusyAndOrdinaryTrafficIsNot(t *testing.T) {
	rig.Real(t)
	var busy, calm []*rig.Cluster
	for _, major := range []int{12, 18} {
		primary, standby := withOrdinaryTraffic(t, major)
		busy, calm = append(busy, withLongWork(t, major)), append(calm, primary, standby)
	}
	for _, c := range busy {
		// That takes the longest to show.
		connect(t, c, "set statement_timeout = '90s'", `do $$ begin while not exists (select from pg_stat_replication
			where application_name = '' and flush_lag > '26 s') loop
			perform pg_sleep(0.2), pg_stat_clear_snapshot(); end loop; end $$`)
		awaitRow(t, c, "pg_ls_waldir() where modification < now() - interval '26 s'")
		shown := []string{"work-running: VACUUM", "work-running: copying a table", "stop-would-stall: the archiver"}
		wantBusy(t, c, append(shown, "work-running: COPY", "work-running: and 4 more",
			"stop-would-stall: a standby or WAL receiver has stopped answering",
			"stop-would-stall: a logical replication client has stopped answering",
			"stop-would-stall: a logical replication client has not confirmed")...)
		plan(t, "--pgdata", c.DataDir).WantFinding("warning", "work-cut", "would end a long query").
			WantFinding("warning", "stop-would-stall", "has not confirmed", "and 1 more")
		withoutLogin(t, c, func() { wantBusy(t, c, shown...) })
	}
	for i, c := range calm {
		if i%2 == 0 {
			awaitRow(t, c, "pg_stat_activity where application_name = 'pgbench'")
			rig.Equal(t, "the replication clients", c.SQL("select count(*) from pg_stat_replication"), "4")
		}
		wantBusy(t, c)
		withoutLogin(t, c, func() { wantBusy(t, c) })
	}
}

func TestPausedReplayIsBusy(t *testing.T) {
	for _, major := range []int{12, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			primary := rig.NewClusterOf(t, major, "fsync = off").Start()
			standby := streamingCopy(t, major, primary, "recovery_target_name = 'here'")
			standby.SQL("select pg_wal_replay_pause()")
			wantBusy(t, standby, "replay-paused: replay is paused")
			standby.SQL("select pg_wal_replay_resume()")
			wantBusy(t, standby)

			primary.SQL("select pg_create_restore_point('here'), pg_switch_wal()")
			awaitRow(t, standby, "pg_is_wal_replay_paused() paused where paused")
			wantBusy(t, standby, "replay-paused: replay is paused")
		})
	}
}
