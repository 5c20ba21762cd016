package postgres

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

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
		{"pg_dump", "idle in transaction", "0", "", "pg_dump is running"},
		{"pgBackRest [backup]", "idle", "0", "select 1", "pgBackRest"},
		{"pgBackRest [archive-push]", "idle", "60", "select 1", none},
		{"barman", "idle", "0", "ROLLBACK", "Barman"},
		{"barman", "idle", "60", "SELECT slot_name FROM pg_replication_slots", none},
		{"vacuumdb", "idle", "1", "", none},
		{"vacuumdb", "idle", "60", "", "vacuumdb is running"},
	} {
		seen, _ := readSessions([][]string{{
			"7", "shop", "client backend", test.application, test.state, "f", "f", test.age, test.age, test.age,
			hex.EncodeToString([]byte(test.text)),
		}})
		wantWork(t, test, workText(seen), test.want)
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
		rows = append(rows, strings.Split(row, ","))
	}
	seen, _ := readSessions(rows)
	wantWork(t, rows, workText(seen), `a long write transaction is open (pid 2, database "a\nb", for 1m30s, and 1 more)`)
}

func TestASenderStallsAStopOnlyWithWALUnconfirmedForLong(t *testing.T) {
	for row, want := range map[string]string{
		"7,backup,,3,,3,":           "a base backup is running (pid 7, for 3s)",
		"7,streaming,,99,t,15,0":    "a standby or WAL receiver has stopped answering",
		"7,streaming,shop,99,t,,25": "a logical replication client has not confirmed",
		"7,streaming,shop,99,t,9,9": "",
		"7,streaming,,99,f,60,60":   "",
		"7,startup,shop,99,t,99,":   "",
	} {
		wantWork(t, row, workText(readSenders([][]string{strings.Split(row, ",")})), want)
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
		work, _ := child{title: "postgres: " + title}.work()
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
		h := Host{Root: safefile.Root{Dir: t.TempDir()}}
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
		c := &Cluster{Instance: Instance{DataDir: "/d", Owner: safefile.User{UID: os.Geteuid(), GID: os.Getegid()}}}
		wantWork(t, test, workText(h.slowArchiver(c, []child{{7, "postgres: " + test.title}})), test.want)
	}
}

func TestTheOtherEndOfASocketIsFound(t *testing.T) {
	peers := tcpPeers(`  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1538 0100007F:C822 01 00000000:00000000 00:00000000 00000000   102        0 11 1
   1: 0100007F:C822 0100007F:1538 01 00000000:00000000 00:00000000 00000000   102        0 12 1
   2: 0100007F:C823 0500000A:1538 01 00000000:00000000 00:00000000 00000000   102        0 13 1`)
	if peers[12] != 11 || peers[13] != 0 {
		t.Errorf("the TCP peers are %v", peers)
	}

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	var ends [2]unix.Stat_t
	for i, fd := range pair {
		defer func() { _ = unix.Close(fd) }()
		if err := unix.Fstat(fd, &ends[i]); err != nil {
			t.Fatal(err)
		}
	}
	if got := unixPeer(int64(ends[0].Ino)); got != int64(ends[1].Ino) {
		t.Errorf("the Unix peer is %d, want %d", got, ends[1].Ino)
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
