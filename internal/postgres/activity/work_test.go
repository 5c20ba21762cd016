package activity

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/safefile"
)

func workText(seen []sighting) string {
	var clauses []string
	for _, work := range summarize(seen) {
		clauses = append(clauses, work.What)
	}
	return strings.Join(clauses, "; ")
}

func wantWork(t *testing.T, given any, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%v: got %q, want %q", given, got, want)
	}
}

func TestASessionIsBusyByWhatItDoesAndNotByWhatItMentions(t *testing.T) {
	const backup, index, none = "has started a backup", "a concurrent index build", ""
	for _, test := range []struct{ application, state, age, text, want string }{
		{"", "idle", "0", "select pg_backup_start('a')", backup},
		{"", "idle", "0", `SELECT * FROM pg_catalog."pg_backup_start" (label => $1)`, backup},
		{"", "idle", "0", "do $x$ begin null; perform pg_backup_start('a'); end $x$", backup},
		{"", "idle", "0", "select pg_start_backup('a,b', true, false)", backup},
		{"", "idle", "0", "select pg_start_backup(concat('a', 'b'), exclusive := false)", backup},
		{"", "idle", "0", "select pg_start_backup($1, $2, $3)", backup},
		{"", "active", "0", "select pg_start_backup('a')", backup},
		{"", "active", "0", "select pg_backup_stop()", backup},
		{"", "idle", "0", "select pg_start_backup('a', false)", none},
		{"", "idle", "0", "select pg_start_backup('a', exclusive => true, fast => false)", none},
		{"", "idle", "0", "select pg_backup_start('a'); select pg_backup_stop()", none},
		{"", "idle", "0", "grant execute on function pg_backup_start(text, boolean) to alice", none},
		{"", "idle", "0", "create or replace function f() returns pg_lsn as $$ select pg_backup_start('a') $$", none},
		{"", "active", "60", "select 'it''s pg_backup_start(', E'\\' pg_backup_start(', $a$ pg_backup_start( $a$", none},
		{"", "active", "60", "select /* /* */ pg_backup_start() */ 1 -- pg_backup_start()", none},
		{"", "active", "60", "select 'cut short; vacuum", none},
		{"", "active", "0", "/* migration */ CREATE UNIQUE INDEX\nCONCURRENTLY i ON t (n)", index},
		{"", "active", "0", "reindex (verbose) table concurrently t", index},
		{"", "active", "0", "drop index concurrently i", "DROP INDEX CONCURRENTLY"},
		{"", "active", "0", "alter table t detach partition p concurrently", "DETACH PARTITION"},
		{"", "idle", "60", "create index concurrently on t (n)", none},
		{"", "active", "0", `create index "concurrently" on t (n)`, none},
		{"", "active", "0", "refresh materialized view concurrently v", none},
		{"", "active", "9", "vacuum full", none},
		{"", "active", "10", "vacuum full", "VACUUM is running"},
		{"", "active", "10", "set work_mem = '1GB'; copy t to stdout", "COPY is running"},
		{"", "active", "60", "select copy from vacuum", none},
		{"", "active", "0", "repack (concurrently) t", "REPACK CONCURRENTLY"},
		{"", "active", "10", "repack t using index i", "REPACK is running"},
		{"pg_dump", "active", "0", "", "pg_dump is running"},
		{"pg_dump", "idle", "0", "select 1", none},
		{"pg_restore", "idle", "1", "create table t ()", "pg_restore is running"},
		{"pg_restore", "idle", "1", "set application_name = pg_restore", none},
		{"pg_restore", "idle", "60", "create table t ()", none},
		{"pgBackRest [backup]", "idle", "0", "select 1", none},
		{"barman", "idle", "0", "ROLLBACK", none},
		{"vacuumdb", "active", "1", "", none},
		{"vacuumdb", "active", "60", "", "vacuumdb is running"},
		{"vacuumdb", "idle", "60", "vacuum t", none},
	} {
		s := aged(parse.Int(test.age), session{application: test.application, state: test.state, text: test.text})
		byText := judge{backups: backupStates{unread: os.ErrPermission}}
		seen := slices.DeleteFunc(byText.sightings([]session{s}), func(s sighting) bool { return s.ID == finding.WorkCut })
		wantWork(t, test, workText(seen), test.want)
	}
}

// aged is a client's session whose connection, transaction and statement all began that many seconds ago.
func aged(seconds int64, s session) session {
	s.pid = 7
	s.kind = cmp.Or(s.kind, "client backend")
	s.connected = time.Duration(seconds) * time.Second
	s.inTransaction = s.connected
	s.inQuery = s.connected
	s.statements = splitStatements(s.text)
	return s
}

func TestASessionIsJudgedByItsStateAndItsLocks(t *testing.T) {
	const idle, inTransaction, active = "idle", "idle in transaction", "active"
	inBackup := judge{backups: backupStates{running: []int{7}}}
	blind := judge{backups: backupStates{unread: os.ErrPermission}, suspectsBackups: true}
	ping := session{application: pgBackRest, state: idle, text: "select pg_catalog.pg_is_in_recovery()"}
	writes := []string{writeLock}
	for name, test := range map[string]struct {
		judge   judge
		session session
		want    string
	}{
		"a backup that went on": {inBackup, aged(0, session{state: idle, text: "show data_directory"}), "backup-running: a session has"},
		"Barman's":              {inBackup, aged(0, session{state: idle, application: "barman"}), "backup-running: a Barman"},
		"a start that failed":   {judge{}, aged(0, session{state: idle, text: "select pg_backup_start('a')"}), ""},
		"a start in a function": {judge{}, aged(0, session{state: active, text: "select f()", waitEvent: "CheckpointDone"}), "backup-running"},
		"a checkpoint":          {judge{}, aged(0, session{state: active, text: "checkpoint", waitEvent: "CheckpointDone"}), ""},
		"unread, privileged":    {blind, aged(60, session{state: idle, mayBackUp: true}), "backup-running: a session may be"},
		"unread, ordinary":      {blind, aged(60, session{state: idle}), ""},
		"unread, Patroni":       {blind, aged(60, session{state: idle, mayBackUp: true, application: "Patroni heartbeat"}), ""},
		"pgBackRest, standby":   {judge{isStandby: true}, aged(900, ping), "backup-running: a pgBackRest"},
		"its name, primary":     {judge{}, aged(900, ping), ""},
		"a write to come":       {judge{}, aged(10, session{state: active, locks: writes}), "work-running: a long write"},
		"a lock alone":          {judge{}, aged(60, session{state: inTransaction, locks: writes}), ""},
		"a report":              {judge{}, aged(600, session{state: active}), "work-cut: a long query"},
		"a standby's sender":    {judge{}, aged(600, session{state: active, kind: "walsender"}), ""},
		"autovacuum":            {judge{}, aged(600, session{state: active, kind: "autovacuum worker", locks: writes}), ""},
		"hidden and young":      {judge{}, aged(9, session{state: "disabled", hasWritten: true}), ""},
		"hidden, writing":       {judge{}, aged(60, session{state: "disabled", locks: writes}), "work-unknown"},
		"hidden and idle":       {judge{}, aged(60, session{state: "disabled"}), ""},
		"tables copied out": {
			judge{}, aged(10, session{state: inTransaction, text: "copy t to stdout", hasSnapshot: true, pastFirstStatement: true}),
			"backup-running: a dump",
		},
	} {
		got := ""
		for _, work := range summarize(test.judge.sightings([]session{test.session})) {
			got += string(work.ID) + ": " + work.What
		}
		wantWork(t, name, got, test.want)
	}
}

func TestSimilarSessionsAreOneWorkThatNamesTheOldest(t *testing.T) {
	var rows [][]string
	for _, row := range []string{
		"1,shop,client backend,,idle in transaction,t,f,500,20,1,",
		"2,a\nb,client backend,,active,t,f,500,90,1,",
		"3,shop,client backend,,idle in transaction,t,f,500,9,1,",
		"4,shop,client backend,,idle in transaction,f,f,500,400,400,",
		"5,shop,logical replication apply worker,,active,t,f,500,400,,",
	} {
		rows = append(rows, strings.Split(row+",f,t,,f,,", ","))
	}
	seen := judge{}.sightings(readSessions(rows))
	wantWork(t, rows, workText(seen), `a long write transaction is open (pid 2, database "a\nb", for 1m30s, and 1 more)`)
}

func TestASenderStallsAStopOnlyWithWALUnconfirmedForLong(t *testing.T) {
	aMinute := func(pgcontrol.LSN, int64) time.Duration { return time.Minute }
	for row, want := range map[string]string{
		"7,backup,,3,,3,,,":              "a base backup is running (pid 7, for 3s)",
		"7,streaming,,99,t,15,0,,":       "a standby or WAL receiver has stopped answering",
		"7,streaming,shop,99,t,,25,0/1,": "a logical replication client has not confirmed",
		"7,streaming,shop,99,t,1,,0/1,":  "a logical replication client has not confirmed",
		"7,streaming,shop,9,t,1,,0/1,":   "",
		"7,streaming,shop,99,t,9,9,0/1,": "",
		"7,streaming,,99,f,60,60,,":      "",
		"7,startup,shop,99,t,99,,0/1,":   "",
	} {
		wantWork(t, row, workText(readSenders([][]string{strings.Split(row, ",")}, aMinute)), want)
	}
}

func TestATitleShowsWork(t *testing.T) {
	for title, want := range map[string]string{
		`17/main: walsender alice 10.0.0.5(51234) sending backup "x"`:             "a base backup",
		"walsender alice shop [local] COPY":                                       "copying a table",
		"logical replication worker for subscription 16390 sync 16384":            "copying a table",
		"logical replication tablesync worker for subscription 16390 sync 16384 ": "copying a table",
		"alice shop [local] CREATE INDEX waiting":                                 "CREATE INDEX is running",
		"alice shop ::1(40000) VACUUM":                                            "VACUUM is running",
		"alice VACUUM [local] idle":                                               "",
		"alice shop [local] COPY":                                                 "",
		"autovacuum worker VACUUM":                                                "",
		"walsender alice [local] streaming 0/3000148":                             "",
		"logical replication apply worker for subscription 16390":                 "",
	} {
		work, _ := titleWork(postmaster.Child{Title: "postgres: " + title})
		wantWork(t, title, work.What, want)
	}
}

func TestOnlyAnArchiverThatIsAtWorkAndLateStallsAStop(t *testing.T) {
	for _, test := range []struct {
		title, children string
		age             time.Duration
		want            string
	}{
		{"archiver archiving 01", "", time.Minute, "behind by 1 WAL file,"},
		{"archiver", "8", time.Minute, "behind by 1 WAL file,"},
		{"archiver archiving 01", "8", -time.Hour, ""},
		{"archiver failed on 01", "", time.Minute, ""},
	} {
		h := machine.Host{Root: safefile.Root{Dir: t.TempDir()}}
		for path, content := range map[string]string{
			"/d/pg_wal/archive_status/00.done": "", "/d/pg_wal/archive_status/01.ready": "",
			"/proc/7/task/7/children": test.children,
		} {
			path, moment := h.Root.Path(path), time.Now().Add(-test.age)
			for _, err := range []error{
				os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644),
				os.Chtimes(path, moment, moment),
			} {
				if err != nil {
					t.Fatal(err)
				}
			}
		}
		c := &cluster.Cluster{Instance: cluster.Instance{DataDir: "/d", Owner: safefile.User{UID: os.Geteuid(), GID: os.Getegid()}}}
		wantWork(t, test, workText(slowArchiver(h, c, []postmaster.Child{{PID: 7, Title: "postgres: " + test.title}})), test.want)
	}
}

func FuzzSplitStatements(f *testing.F) {
	f.Add("do $x$ select pg_start_backup(e'\\'', /* ( */ true, \"a\") $x$; create unique index concurrently -- \xff")
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range splitStatements(text) {
			s.backupCalls()
			s.maintenance()
			if len(s) == 0 || slices.Contains(s, "") {
				t.Errorf("an empty statement or token in %q", s)
			}
		}
	})
}
