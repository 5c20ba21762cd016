package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// stateful returns a primary and its standby with slots, a prepared transaction and a replication origin.
func stateful(t *testing.T, major int) (primary, standby *rig.Cluster) {
	rig.Real(t)
	primary = rig.NewClusterOf(t, major, "wal_level = logical", "max_prepared_transactions = 5",
		"wal_retrieve_retry_interval = 50ms", "fsync = off").Start()
	primary.SQL("select pg_create_logical_replication_slot('changes', 'pgoutput')")
	standby = rig.NewClusterOf(t, major)
	rig.Must(t, os.RemoveAll(standby.DataDir))
	rig.Must(t, primary.Run("pg_basebackup", "-C", "-S", "follower", "-c", "fast", "--no-sync", "-D", standby.DataDir))
	standby.Write("standby.signal", "")
	standby.Set(fmt.Sprint("port = ", standby.Port), "primary_slot_name = follower",
		fmt.Sprintf("primary_conninfo = 'host=/run/postgresql port=%d'", primary.Port))
	standby.Start().SQL("select pg_create_physical_replication_slot('cascade')")

	for _, origin := range []string{"a", "b", "c"} {
		primary.SQL("select pg_replication_origin_create('" + origin + "')")
		primary.SQL("select pg_replication_origin_advance('" + origin + "', '0/1')")
	}
	primary.SQL("begin; create table undecided (n int); prepare transaction 'undecided'")
	primary.SQL("checkpoint")
	wantReplicates(t, primary, standby)
	standby.SQL("checkpoint")
	return primary, standby
}

// hazard is something that breaks a server's next start.
type hazard struct {
	name string
	// setting is added to postgresql.conf. The owner runs do, and later undo, in the data directory.
	setting, do, undo string
	// mention is in our refusal, and fatal in the log of a start by hand. Without fatal, that start is not tried.
	mention, fatal string
}

// wantForeseen asserts that an apply is refused and changes nothing, and that check is critical.
func wantForeseen(t *testing.T, c *rig.Cluster, mention string) {
	t.Helper()
	same := untouched(t, c)
	apply(t, "--pgdata", c.DataDir).WantRefusal("start-would-fail", mention)
	rig.Pghuge(t, "check", "--pgdata", c.DataDir).Want(2, "unchanged").WantFinding("blocker", "start-would-fail", mention)
	same()
}

func wantStartable(t *testing.T, c *rig.Cluster) rig.Report {
	t.Helper()
	rig.Pghuge(t, "check", "--pgdata", c.DataDir).Want(1, "unchanged").WantHas("start-would-fail", false)
	return plan(t, "--pgdata", c.DataDir).Want(0, "planned")
}

func asOwner(t *testing.T, c *rig.Cluster, script string) {
	t.Helper()
	rig.Sh(t, `cd "$1"; setpriv --reuid "$2" --regid "$2" --clear-groups sh -ec "$3"`, c.DataDir, c.User, script)
}

func restartByHand(t *testing.T, c *rig.Cluster) (up bool, log string) {
	c.Stop("fast")
	rig.Must(t, os.Truncate(c.Log, 0))
	// From 18, pg_ctl takes a standby that fails for one that has reached its recovery target, and exits 0.
	return c.TryStart() == nil && c.PID() != 0, rig.Read(t, c.Log)
}

// tryHazards brings each upon a running server in turn, and leaves that running as it was.
func tryHazards(t *testing.T, c *rig.Cluster, hazards ...hazard) {
	t.Helper()
	config := rig.Read(t, c.Config)
	for _, h := range hazards {
		t.Log(h.name)
		c.Set(h.setting)
		asOwner(t, c, h.do)
		wantForeseen(t, c, h.mention)
		if h.fatal != "" {
			if up, log := restartByHand(t, c); up || !strings.Contains(log, h.fatal) {
				t.Fatalf("a start by hand should fail with %q:\n%s", h.fatal, log)
			}
		}
		rig.Write(t, c.Config, config)
		if asOwner(t, c, h.undo); h.fatal != "" {
			c.Start()
		}
	}
	wantStartable(t, c)
}

func TestSettingsThatTheStoredStateForbidsAreRefused(t *testing.T) {
	for major, origins := range map[int]string{12: "max_replication_slots", 18: "max_active_replication_origins"} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			primary, standby := stateful(t, major)
			tryHazards(t, standby, hazard{name: "a physical slot", mention: `"cascade"`, fatal: "physical replication slot",
				setting: "wal_level = minimal\nmax_wal_senders = 0"})
			// With no checkpoint since, this one is only in the WAL.
			primary.SQL("begin; prepare transaction 'recent'")
			tryHazards(t, primary,
				hazard{name: "prepared transactions", setting: "max_prepared_transactions = 1",
					mention: "2 prepared", fatal: "maximum number of prepared transactions"},
				hazard{name: "a logical slot", setting: "wal_level = replica",
					mention: `"changes" needs wal_level = logical`, fatal: "logical replication slot"},
				hazard{name: "slots", setting: "max_replication_slots = 1",
					mention: "2 replication slot", fatal: "too many replication slots"},
				hazard{name: "origins", setting: origins + " = 2",
					mention: "3 replication origin", fatal: "could not find free replication state"},
			)

			t.Log("just enough is enough")
			primary.Set("max_prepared_transactions = 2", "max_replication_slots = 3", origins+" = 3")
			forceRestart(t, primary).Want(0, "applied")
		})
	}
}

func TestAStandbyThatWouldNotComeBackAsOneIsRefused(t *testing.T) {
	for _, major := range []int{12, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			primary, standby := stateful(t, major)
			hazards := []hazard{
				{name: "no such timeline", setting: "recovery_target_timeline = 7",
					mention: "00000007.history", fatal: "timeline 7 does not exist"},
				{name: "a timeline that forked earlier", mention: "leads to timeline 2", fatal: "requested timeline 2",
					do: `printf '1\t0/100\tpromoted\n' >pg_wal/00000002.history`, undo: "rm pg_wal/00000002.history"},
				{name: "no restore program", setting: "restore_command = '/usr/bin/gone %f \"%p\"'",
					mention: "/usr/bin/gone", fatal: "could not restore"},
				{name: "no restore_command", do: "mv standby.signal recovery.signal", undo: "mv recovery.signal standby.signal",
					mention: "needs a restore_command", fatal: "must specify"},
				{name: "no signal file", do: "rm standby.signal", undo: "touch standby.signal", mention: "as a primary"},
				{name: "no hot standby", setting: "hot_standby = off", mention: "no connections"},
				{name: "a position that it has passed", setting: "recovery_target_lsn = '0/100'", mention: "replayed past"},
				{name: "a promotion ahead", setting: "recovery_target_name = 'it''s'\nrecovery_target_action = promote",
					mention: "stop being a standby"},
			}
			for _, setting := range []string{"max_connections = 99", "max_worker_processes = 7", "max_wal_senders = 9",
				"max_prepared_transactions = 4", "max_locks_per_transaction = 63"} {
				hazards = append(hazards, hazard{name: setting, setting: setting, mention: setting, fatal: setting})
			}
			if major == 12 {
				hazards = append(hazards, hazard{name: "a trigger file", setting: "promote_trigger_file = PG_VERSION",
					mention: "promoted"})
			} else {
				hazards = append(hazards, hazard{name: "a tablespace in place", mention: "pg_tblspc/99",
					do: "mkdir pg_tblspc/99", undo: "rmdir pg_tblspc/99", fatal: "unexpected directory entry"})
			}
			tryHazards(t, standby, hazards...)

			t.Log("a target that lies ahead is no fault, nor is one that it runs with")
			standby.Set("recovery_target_time = '2999-01-01 00:00+00'")
			wantStartable(t, standby)
			standby.Set("recovery_target_action = promote")
			standby.Restart()
			forceRestart(t, standby).Want(0, "applied")
			wantReplicates(t, primary, standby)
		})
	}
}

func TestAChangeOnTheHostThatBreaksTheStartIsRefused(t *testing.T) {
	c := running(t)
	other := rig.NewCluster(t).Start()
	c.SQL("select pg_create_physical_replication_slot('s')")
	const state = "pg_replslot/s/state"
	tryHazards(t, c,
		hazard{name: "recovery.conf", do: "touch recovery.conf", undo: "rm recovery.conf",
			mention: "recovery.conf", fatal: "recovery.conf"},
		hazard{name: "a signal file", do: "touch standby.signal", undo: "rm standby.signal", mention: "in recovery"},
		hazard{name: "backup_label", do: "touch backup_label", undo: "rm backup_label",
			mention: "backup_label", fatal: "backup_label"},
		hazard{name: "an open data directory", do: "chmod 755 .", undo: "chmod 700 .",
			mention: "0755", fatal: "invalid permissions"},
		hazard{name: "an empty directory was tidied away", do: "rm -r pg_notify", undo: "mkdir pg_notify",
			mention: "pg_notify", fatal: "pg_notify"},
		hazard{name: "a link that leads nowhere", do: "mv pg_commit_ts kept; ln -s /nowhere pg_commit_ts",
			undo: "rm pg_commit_ts; mv kept pg_commit_ts", mention: "link to /nowhere"},
		hazard{name: "postmaster.opts", do: "chmod 400 postmaster.opts", undo: "chmod 600 postmaster.opts",
			mention: "postmaster.opts", fatal: "postmaster.opts"},
		hazard{name: "a damaged slot", do: "cp " + state + " kept; printf x | dd of=" + state + " bs=1 seek=70 conv=notrunc",
			undo: "mv kept " + state, mention: "checksum"},
		hazard{name: "another data directory", setting: "data_directory = '" + other.DataDir + "'", mention: other.DataDir},
		hazard{name: "the log directory is gone", setting: "logging_collector = on\nlog_directory = '/var/log/gone'",
			mention: "log_directory", fatal: "could not open log file"},
		hazard{name: "a closed log file", do: "mkdir log; install -m 400 /dev/null log/pg.csv", undo: "rm -rf log",
			setting: "logging_collector = on\nlog_filename = 'pg.log'\nlog_destination = csvlog",
			mention: "pg.csv", fatal: "could not open log file"},
		hazard{name: "another server's socket", setting: fmt.Sprint("port = ", other.Port),
			mention: "in use", fatal: "already exists"},
		hazard{name: "no socket at all", setting: "unix_socket_directories = ''", mention: "both empty", fatal: "no socket"},
		hazard{name: "a long socket path", setting: "unix_socket_directories = '/run/" + strings.Repeat("x", 100) + "'",
			mention: "107 bytes", fatal: "too long"},
		hazard{name: "a socket group", setting: "unix_socket_group = root", mention: "group", fatal: "could not set group"},
	)

	if rig.Sh(t, "cat /proc/sys/net/ipv4/ip_unprivileged_port_start") == "1024" {
		tryHazards(t, c, hazard{name: "a privileged port", setting: "listen_addresses = '127.0.0.1'\nport = 1023",
			mention: "only root", fatal: "Permission denied"})
	}
	if rig.Sh(t, "cat /proc/sys/vm/overcommit_memory") == "0" {
		tryHazards(t, c, hazard{name: "more buffers than RAM", setting: "shared_buffers = 7TB",
			mention: "RAM and swap", fatal: "could not map"})
	}

	t.Log("a stopped cluster is judged too")
	check := func() rig.Report { return rig.Pghuge(t, "check", "--pgdata", c.DataDir) }
	check().Want(1, "unchanged").WantHas("start-would-fail", false)
	c.Stop("fast")
	check().WantHas("start-would-fail", false)
	asOwner(t, c, "touch -d yesterday postmaster.pid")
	check().Want(2, "unchanged").WantFinding("blocker", "start-would-fail", "is empty")
	rig.Equal(t, "a start by hand failing", c.TryStart() != nil, true)
}

func TestAFullOrReadOnlyDataDirectoryIsRefused(t *testing.T) {
	rig.Real(t)
	const volume = "/var/lib/postgresql/volume"
	rig.Sh(t, `mkdir "$1"; mount -t tmpfs -o size=64m volume "$1"`, volume)
	t.Cleanup(func() { rig.Sh(t, `umount --lazy "$1"`, volume) })
	c := rig.NewCluster(t)
	rig.Sh(t, `mv "$1" "$2/data"`, c.DataDir, volume)
	c.DataDir, c.Config = volume+"/data", volume+"/data/postgresql.conf"
	c.Start()

	t.Log("a mount that is read-only for pghuge alone, as under ProtectSystem, is no fault")
	confined := []string{"unshare", "--mount", "sh", "-c", `mount --bind -o ro "$0" "$0" && exec "$@"`, volume}
	rig.Command(t, confined, "check").Report().Want(1, "unchanged").WantHas("start-would-fail", false)
	writable := rig.ReadOnly(t, c.DataDir+"/global")
	wantForeseen(t, c, "read-only")
	writable()

	rig.Sh(t, `cat /dev/zero >"$1/filler" || true`, volume)
	wantForeseen(t, c, "is full")
}

func TestAnEncryptedKeyNeedsAWayToItsPassphrase(t *testing.T) {
	rig.Real(t)
	const fromFile = "ssl_passphrase_command = 'cat /var/lib/postgresql/passphrase'"
	c := rig.NewCluster(t, "ssl = on", fromFile)
	asOwner(t, c, `echo opensesame >../passphrase
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -passout file:../passphrase \
			-keyout server.key -out server.crt`)
	tryHazards(t, c.Start(),
		hazard{name: "no command", setting: "ssl_passphrase_command = ''", mention: "is not set", fatal: "private key"},
		hazard{name: "no program", setting: "ssl_passphrase_command = '/usr/bin/gone %p'",
			mention: "names a program", fatal: "command not found"},
		hazard{name: "no file", do: "mv ../passphrase .", undo: "mv passphrase ..",
			mention: "names a file", fatal: "No such file"},
		hazard{name: "an open key", do: "chmod 644 server.key", undo: "chmod 600 server.key",
			mention: "0644", fatal: "group or world access"},
	)
	rig.Equal(t, "the passphrase being listed as not checked",
		strings.Contains(wantStartable(t, c).Stdout, "the passphrase of its TLS key"), true)
	apply(t).Want(0, "applied")
}

func TestWhatPgCtlclusterGivesUpOnIsRefused(t *testing.T) {
	rig.Real(t)
	major := strconv.Itoa(rig.DebianMajor(t))
	rig.Sh(t, `LC_ALL=C pg_createcluster "$1" main -o shared_buffers=16MB -o listen_addresses= -o ssl=off -- --no-sync`,
		major)
	dir, log := "/etc/postgresql/"+major+"/main", "/var/log/postgresql/postgresql-"+major+"-main.log"
	c := rig.NewCluster(t)
	c.DataDir, c.Config = "/var/lib/postgresql/"+major+"/main", dir+"/postgresql.conf"
	// pg_ctlcluster waits two seconds after a start that works, so this is the command that it would run.
	start := func() { c.Start("-c config_file=" + c.Config) }
	start()
	wantStartable(t, c)

	for _, test := range []struct{ do, mention string }{
		{`echo 'TZ = /etc/localtime' >>environment`, "environment"},
		{`echo 'bgwriter_lru_multiplier = .5' >>postgresql.conf`, "postgresql.conf"},
		{`echo "pg_ctl_options = '--nonsense'" >pg_ctl.conf`, "pg_ctl_options"},
		{`echo sometimes >start.conf`, "start.conf"},
		{`install -m 644 /dev/null "$2"`, log},
		{`ln -s /var/log/gone/main.log log`, "/var/log/gone"},
	} {
		t.Log(test.do)
		rig.Sh(t, `cp -a "$1" /var/lib/postgresql/kept; cd "$1"; `+test.do, dir, log)
		wantForeseen(t, c, test.mention)
		c.Stop("fast")
		rig.Sh(t, `if pg_ctlcluster "$1" main start; then exit 1; fi`, major)
		rig.Sh(t, `rm -rf "$1" "$2"; mv /var/lib/postgresql/kept "$1"`, dir, log)
		start()
	}

	t.Log("pg_ctlcluster would pass over a file that it cannot open")
	rig.Sh(t, `chmod 0 "$1/environment"`, dir)
	plan(t).WantFinding("warning", "restart-owed", dir+"/environment")
	rig.Sh(t, `chmod 644 "$1/environment"`, dir)

	t.Log("root would make the log directory again, but pghuge runs pg_ctlcluster as the owner")
	rig.Must(t, os.Rename("/var/log/postgresql", "/var/log/kept"))
	defer func() { rig.Must(t, os.Rename("/var/log/kept", "/var/log/postgresql")) }()
	wantForeseen(t, c, "/var/log/postgresql")
}
