package host

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestAPendingEditThatBreaksAnyStartIsRefused(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer func() { _ = taken.Close() }()

	for _, test := range []struct{ name, setting, hba, id, mention string }{
		{name: "bad value", setting: "max_connections = many", id: "sizing-failed", mention: "max_connections"},
		{name: "unknown setting", setting: "shared_bufers = 1GB", id: "sizing-failed", mention: "shared_bufers"},
		{name: "syntax error", setting: "work_mem = 4 MB", id: "sizing-failed", mention: "postgresql.conf"},
		{name: "settings at odds", setting: "wal_level = minimal", id: "sizing-failed", mention: "wal_level"},
		{name: "missing library", setting: "shared_preload_libraries = nothing", id: "sizing-failed", mention: "nothing"},
		{name: "missing TLS key", setting: "ssl = on", id: "start-would-fail", mention: "server.crt"},
		{name: "broken pg_hba.conf", hba: "local all all trust\nhost all all\n", id: "start-would-fail",
			mention: "line 2"},
		{name: "missing socket directory", setting: "unix_socket_directories = '/nowhere'", id: "start-would-fail",
			mention: "/nowhere"},
		{name: "closed log directory", setting: "logging_collector = on\nlog_directory = '/root'",
			id: "start-would-fail", mention: "/root"},
		{name: "port in use", setting: fmt.Sprint("listen_addresses = '127.0.0.1'\nport = ",
			taken.Addr().(*net.TCPAddr).Port), id: "start-would-fail", mention: "in use"},
		{name: "System V memory", setting: "shared_memory_type = sysv", id: "sysv-memory", mention: "postgresql.conf"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := running(t)
			c.Set(test.setting)
			if test.hba != "" {
				c.Write("pg_hba.conf", test.hba)
			}
			defer untouched(t, c)()
			apply(t).WantRefusal(test.id, test.mention)
		})
	}
}

func TestTheTrialStartJudgesEveryMajorRightly(t *testing.T) {
	for _, major := range []int{12, 13, 17, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major).Start()
			c.Write("pg_hba.conf", "local all all reject\n")
			c.SQL("select pg_reload_conf()")
			rig.Await(t, "logins are refused", func() bool { return c.Run("psql", "-c", "select") != nil })
			// The main job needs no SQL login.
			apply(t).Want(0, "applied")
			c.Write("pg_hba.conf", "local all all nonsense\n")
			rollback(t).WantRefusal("start-would-fail", "pg_hba.conf")
		})
	}
}

func TestEveryBlockerIsReportedTogether(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t).Start("-c huge_pages=off")
	c.Set("shared_buffers = 1TB")
	c.Write("pg_hba.conf", "nonsense\n")
	defer untouched(t, c)()
	apply(t).WantRefusal("setting-overridden").WantRefusal("start-would-fail").
		WantRefusal("memory-share", "limit is 80%").WantRefusal("memory-floor")
}

func TestAReadOnlyProcIsRefusedAsTheHosts(t *testing.T) {
	c := running(t)
	defer untouched(t, c)()
	container := []string{"unshare", "--mount", "sh", "-c", `mount --bind -o ro /proc/sys /proc/sys && exec "$@"`, "sh"}
	rig.Command(t, container, "apply", "--yes").Report().WantRefusal("pool-read-only", "the pool is the host's")
}

func TestABaseBackupAndAStandbyAreWarnedOf(t *testing.T) {
	primary := running(t)
	standby := rig.NewCluster(t)
	rig.Must(t, os.RemoveAll(standby.DataDir))
	rig.Must(t, primary.Run("pg_basebackup", "-R", "-c", "fast", "-D", standby.DataDir))
	standby.Start(fmt.Sprint("-p ", standby.Port))
	primary.SQL("alter system set synchronous_standby_names = '*'")
	primary.SQL("select pg_reload_conf()")
	backup := primary.Command("pg_basebackup", "--max-rate=32k", "-X", "none", "-c", "fast", "-D",
		"/var/lib/postgresql/backup")
	rig.Must(t, backup.Start())
	defer func() { _, _ = backup.Process.Kill(), backup.Wait() }()
	rig.Await(t, "the backup runs", func() bool {
		return primary.SQL("select count(*) from pg_stat_replication where state = 'backup'") == "1"
	})

	plan(t, "--pgdata", primary.DataDir).Want(0, "planned").WantFinding("warning", "backup-running")
	plan(t, "--pgdata", standby.DataDir).Want(0, "planned").WantFinding("warning", "standby", "synchronous")
}

func TestADamagedOrNewerJournalIsReportedAndKept(t *testing.T) {
	c := running(t)
	apply(t).Want(0, "applied")
	defer untouched(t, c)()
	for _, name := range []string{"/var/lib/pghuge/run-000001.json", "/var/lib/pghuge/state.json"} {
		good := rig.Read(t, name)
		for content, mention := range map[string]string{
			good[:len(good)/2]: "damaged",
			strings.Replace(good, `"format": 1`, `"format": 2`, 1): "newer pghuge",
		} {
			rig.Write(t, name, content)
			apply(t).Want(1, "refused").WantError("journal-unusable", name, mention)
			rollback(t).Want(1, "refused").WantError("journal-unusable", name, mention)
			rig.Equal(t, name, rig.Read(t, name), content)
		}
		rig.Write(t, name, good)
	}
}
