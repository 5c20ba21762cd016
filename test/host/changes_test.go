package host

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// pendingChanges has the harm of each change that a report lists for a cluster, or "" for none.
func pendingChanges(t *testing.T, r rig.Report, c *rig.Cluster) map[string]string {
	t.Helper()
	var listing struct {
		Clusters []struct {
			DataDir string                         `json:"data_dir"`
			Changes *[]struct{ Name, Harm string } `json:"pending_changes"`
		}
	}
	if strings.Contains(r.Stdout+r.Stderr, rig.Secret) {
		t.Errorf("a free-form value is shown:\n%s", r.Stdout)
	}
	rig.Must(t, json.Unmarshal([]byte(r.Stdout), &listing))
	for _, listed := range listing.Clusters {
		if listed.DataDir == c.DataDir && listed.Changes != nil {
			harms := map[string]string{}
			for _, change := range *listed.Changes {
				harms[change.Name] = change.Harm
			}
			return harms
		}
	}
	t.Fatalf("%s was not compared:\n%s", c.DataDir, r.Stdout)
	return nil
}

// wantChanges asserts all that a plan lists. A name with ! after it has to be accepted.
func wantChanges(t *testing.T, c *rig.Cluster, want string, args ...string) rig.Report {
	t.Helper()
	r := plan(t, append(args, "--pgdata", c.DataDir)...)
	harms := pendingChanges(t, r, c)
	var got []string
	for _, name := range slices.Sorted(maps.Keys(harms)) {
		if harms[name] != "" {
			name += "!"
		}
		got = append(got, name)
	}
	rig.Equal(t, "the pending changes", strings.Join(got, " "), strings.Join(slices.Sorted(strings.FieldsSeq(want)), " "))
	return r
}

func reloadAndWait(t *testing.T, c *rig.Cluster) {
	t.Helper()
	before := c.SQL("select pg_conf_load_time()")
	rig.Must(t, c.Run("pg_ctl", "reload"))
	rig.Await(t, "it has reloaded", func() bool { return c.SQL("select pg_conf_load_time()") != before })
}

func TestEachSettingIsJudgedByItsValueAndItsDirection(t *testing.T) {
	base := []string{
		"work_mem = 1GB", "checkpoint_timeout = 10min", "random_page_cost = 1.1", "wal_buffers = -1", "timezone = 'gmt'",
		"datestyle = 'iso'", "wal_level = logical", "archive_mode = on", "archive_command = 'true " + rig.Secret + "'",
		"shared_preload_libraries = 'pg_stat_statements,auto_explain'", "pg_stat_statements.track = all", "app.key = 'one'",
		"unix_socket_permissions = 0770", "max_prepared_transactions = 5", "statement_timeout = 1min", "tcp_keepalives_idle = 60",
		"search_path = 'shop, public'", "listen_addresses = '127.0.0.1'", "default_text_search_config = english",
	}
	for _, major := range []int{12, 19} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major, base...).Start()
			config := rig.Read(t, c.Config)
			wantChanges(t, c, "").WantHas("pending-settings", false)
			for _, test := range []struct{ lines, want string }{
				{`work_mem = 1048576; checkpoint_timeout = '600 s'; random_page_cost = 1.10; fsync = TRUE; wal_level = Logical
				shared_buffers = 2048; unix_socket_permissions = 504; synchronous_commit = yes; statement_timeout = 60000
				shared_preload_libraries = 'pg_stat_statements, "auto_explain"'; search_path = 'shop,public'`, ""},
				{`shared_buffers = 32MB; work_mem = 8MB; wal_buffers = 1MB; pg_stat_statements.track = top; app.key = 'hunter2'
				app.other = 1; statement_timeout = 2min; max_connections = 50; listen_addresses = 'localhost'; lock_timeout = 1h
				unix_socket_permissions = 0777; archive_mode = always; synchronous_commit = remote_apply; max_wal_senders = 20
				primary_conninfo = 'password=hunter2'; log_line_prefix = 'hunter2'; superuser_reserved_connections = 5`,
					`shared_buffers work_mem wal_buffers pg_stat_statements.track app.key app.other statement_timeout max_connections
					listen_addresses lock_timeout unix_socket_permissions archive_mode synchronous_commit max_wal_senders primary_conninfo
					log_line_prefix superuser_reserved_connections`},
				{`port = 5999; listen_addresses = ''; unix_socket_directories = '/tmp'; unix_socket_permissions = 0700
				default_transaction_read_only = on; synchronous_standby_names = 'nobody'; session_preload_libraries = auto_explain
				shared_preload_libraries = auto_explain; max_prepared_transactions = 0; superuser_reserved_connections = 90
				statement_timeout = 1; search_path = public`,
					`port! listen_addresses! unix_socket_directories! unix_socket_permissions! default_transaction_read_only!
					synchronous_standby_names! session_preload_libraries! shared_preload_libraries! max_prepared_transactions!
					superuser_reserved_connections! statement_timeout! search_path!`},
				{`fsync = off; full_page_writes = no; synchronous_commit = local; wal_level = hot_standby; archive_command = ''
				zero_damaged_pages = on; data_sync_retry = on; autovacuum = off; max_wal_senders = 0; archive_mode = off`,
					`fsync! full_page_writes! synchronous_commit! wal_level! archive_command! zero_damaged_pages! data_sync_retry!
					autovacuum! max_wal_senders! archive_mode!`},
			} {
				rig.Write(t, c.Config, config+strings.ReplaceAll(test.lines, ";", "\n")+"\n")
				wantChanges(t, c, test.want).WantHas("not-accepted", strings.Contains(test.want, "!"))
			}

			t.Log("a line that has gone leaves the server's own default")
			rig.Write(t, c.Config, strings.NewReplacer("\nwal_level", "\n#", "\nwork_mem", "\n#", "\nwal_buffers", "\n#",
				"\nstatement_timeout", "\n#").Replace(config))
			wantChanges(t, c, "wal_level! work_mem statement_timeout").
				WantFinding("warning", "pending-settings", "work_mem = 4MB (back to its default; now 1GB)")

			t.Log("what a reload has put into effect is no change, and what it could not still is")
			reloadAndWait(t, c)
			wantChanges(t, c, "wal_level!")
			rig.Write(t, c.Config, config+"include_dir = 'more'\n")
			rig.Sh(t, `install -d -o postgres "$1/more"`, c.DataDir)
			included := c.Write("more/a.conf", "log_checkpoints = on\nlog_temp_files = 0\n")
			reloadAndWait(t, c)
			wantChanges(t, c, "")
			rig.Sh(t, `echo 'log_checkpoints = on' >"$1"`, included)
			c.SQL("alter system set fsync = off")
			wantChanges(t, c, "fsync! log_temp_files")
		})
	}
}

func TestASettingOfTheLoginsRoleHidesNoChange(t *testing.T) {
	c := running(t, "synchronous_commit = local", "statement_timeout = 1h")
	c.SQL("alter role postgres set default_transaction_read_only = off; alter role postgres set statement_timeout = 0;" +
		"alter database postgres set synchronous_commit = off")
	c.Set("# nothing")
	wantChanges(t, c, "")
	c.Set("default_transaction_read_only = on", "statement_timeout = 2h")
	wantChanges(t, c, "default_transaction_read_only! statement_timeout")

	t.Log("without a replication connection the server's own value stays hidden")
	c.Write("pg_hba.conf", "local all all trust\n")
	reloadAndWait(t, c)
	wantChanges(t, c, "")
	c.Set("# nothing")
	plan(t).WantFinding("warning", "not-accepted", "default_transaction_read_only", "role or database hides it")
}

// keepSession holds a client's session open until the test ends.
func keepSession(t *testing.T, c *rig.Cluster) {
	conn, err := rig.Connect(t.Context(), "/run/postgresql", c.Port, "postgres")
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
}

func TestAnEditThatCannotBeComparedIsNotTakenForHarmless(t *testing.T) {
	c := running(t, "wal_level = logical")
	c.SQL("create role watcher login; revoke select on pg_file_settings from public")
	rig.Policy(t, "[postgres]\nuser = \"watcher\"")
	keepSession(t, c)
	wantChanges(t, c, "")
	c.Set("fsync = off", "log_directory = elsewhere")
	wantChanges(t, c, "fsync! postgresql.conf!", "--accept", "fsync").
		WantFinding("warning", "not-accepted", "pg_read_all_settings", "--accept postgresql.conf")
	plan(t, "--accept", "fsync", "--when-busy", "proceed").WantHas("not-accepted", false)
	plan(t, "--when-busy", "proceed").WantFinding("warning", "not-accepted", "fsync")

	c.SQL("grant pg_read_all_settings to watcher")
	wantChanges(t, c, "fsync! log_directory")
}

func TestWithoutALoginTheFilesAndProcessesTellWhatTheyCan(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "wal_level = logical")
	c.Write("pg_hba.conf", "local all all reject\n")
	c.Start()
	wantChanges(t, c, "")
	c.Set("work_mem = 8MB")
	wantChanges(t, c, "postgresql.conf").WantHas("restart-owed", false)
	rig.Write(t, c.Config, strings.Replace(rig.Read(t, c.Config), "\nwal_level", "\n#", 1)+"port = 5999\n")
	wantChanges(t, c, "port! postgresql.conf wal_level!")
}

func TestPghugesOwnEditNeedsNoAcceptingWithoutALogin(t *testing.T) {
	c := running(t)
	c.SQL("select pg_create_physical_replication_slot('away')")
	c.Write("pg_hba.conf", "local all all reject\n")
	c.Stop("fast")
	c.Start()
	pid := c.PID()
	apply(t, "--no-restart").Want(0, "applied")
	apply(t).Want(0, "applied").WantHas("restart-owed", false)
	rig.Equal(t, "having restarted", c.PID() != pid, true)

	c.Set("work_mem = 8MB")
	rollback(t, "--dry-run").WantFinding("warning", "not-accepted", "1 replication client", "`pghuge rollback --accept postgresql.conf`")
}

func TestAHarmfulChangeWaitsUntilItIsAccepted(t *testing.T) {
	c := running(t)
	pid := c.PID()
	c.Set("fsync = off", "default_transaction_read_only = on", "synchronous_standby_names = 'nobody'", "work_mem = 8MB")
	rig.Equal(t, "the changes in a status", len(pendingChanges(t, rig.Pghuge(t, "status"), c)), 4)
	_, text, _ := rig.Text(t, "status")
	rig.Equal(t, "the text naming the harm", strings.Contains(text, "fsync = off (now on): a power cut"), true)
	apply(t, "--detailed-exitcode", "--when-busy", "proceed", "--accept", "fsnyc").Want(3, "applied").
		WantFinding("warning", "not-accepted", "fsync = off", "fsnyc",
			"--accept default_transaction_read_only --accept fsync --accept synchronous_standby_names`")
	rig.Equal(t, "the postmaster", c.PID(), pid)
	rig.Equal(t, "having reserved the pool", rig.Pool(t) > 0, true)

	t.Log("nor is it scheduled")
	later := time.Now().UTC().Add(2 * time.Hour)
	r := plan(t, "--window", later.Format("15:04-")+later.Add(time.Hour).Format("15:04 UTC")).WantHas("not-accepted", true)
	rig.Equal(t, "scheduling it", strings.Contains(r.Stdout, "schedule the restart"), false)

	c.Set("default_transaction_read_only = off", "synchronous_standby_names = ''")
	apply(t, "--accept", "fsync", "--accept", "port").Want(0, "applied").WantHas("not-accepted", false)
	c.WantHuge(true)
	rig.Equal(t, "fsync", c.SQL("show fsync"), "off")
	_, text, _ = rig.Text(t, "history", "2")
	rig.Equal(t, "the record", strings.Contains(text, "also activated: fsync = off (now on), work_mem = 8MB (now 4MB)"), true)

	t.Log("an edit between the plan and the stop holds a rollback's restart back")
	pid = c.PID()
	rig.Policy(t, fmt.Sprintf("[restart]\nbefore = [\"/bin/sh\", \"-c\", \"sleep 0.3; echo port = 5999 >>%s\"]", c.Config))
	rollback(t, "--detailed-exitcode").Want(3, "applied").WantFinding("warning", "restart-owed", "port = 5999", "--accept port")
	rig.Equal(t, "the postmaster", c.PID(), pid)
}

func TestAChangeThatWouldStopAStandbyWaits(t *testing.T) {
	primary, standby := replicated(t, rig.DebianMajor(t))
	primary.Set("synchronous_standby_names = 'FIRST 1 (WalReceiver, other)'")
	wantChanges(t, primary, "synchronous_standby_names")
	reloadAndWait(t, primary)
	config := rig.Read(t, primary.Config)
	primary.Set("synchronous_standby_names = ''")
	wantChanges(t, primary, "synchronous_standby_names!")

	standby.SQL("alter system set primary_conninfo = 'port=1 password=" + rig.Secret + "'")
	standby.Set("primary_slot_name = other", "max_connections = 200")
	wantChanges(t, standby, "primary_conninfo! primary_slot_name! max_connections")

	t.Log("a standby on this host is compared, and one that is away cannot be")
	rig.Write(t, primary.Config, config+"max_connections = 200\n")
	wantChanges(t, primary, "max_connections")
	primary.SQL("select pg_create_physical_replication_slot('away')")
	standby.Stop("fast")
	wantChanges(t, primary, "max_connections!").WantFinding("warning", "not-accepted", "the slot away", "--accept max_connections")
	plan(t, "--pgdata", primary.DataDir, "--accept", "max_connections").WantHas("restart-owed", false)

	primary.SQL("select pg_drop_replication_slot('away')")
	receiver := primary.Command("pg_receivewal", "-D", "/var/lib/postgresql")
	rig.Must(t, receiver.Start())
	t.Cleanup(func() { _, _ = receiver.Process.Kill(), receiver.Wait() })
	rig.Await(t, "it streams", func() bool { return primary.SQL("select state from pg_stat_replication") == "streaming" })
	wantChanges(t, primary, "max_connections!")
}

func TestAnOptionOfTheLauncherIsAChangeToo(t *testing.T) {
	rig.Real(t)
	major := strconv.Itoa(rig.DebianMajor(t))
	options := "/etc/postgresql/" + major + "/main/pg_ctl.conf"
	rig.Sh(t, `LC_ALL=C pg_createcluster "$1" main -o shared_buffers=16MB -o listen_addresses= -- --no-sync
		pg_ctlcluster "$1" main start`, major)
	t.Cleanup(func() { rig.Sh(t, `pg_ctlcluster "$1" main stop`, major) })
	c := &rig.Cluster{DataDir: "/var/lib/postgresql/" + major + "/main"}
	wantChanges(t, c, "")
	rig.Write(t, options, "pg_ctl_options = '-o -F -o --work_mem=8MB'\n")
	wantChanges(t, c, "fsync! work_mem")
}

func TestPatronisParametersAreJudgedAsItWillWriteThem(t *testing.T) {
	rig.Real(t)
	etcd := rig.StartEtcd(t)
	leader := rig.NewMember(t, etcd, "a", true)
	replica := rig.NewMember(t, etcd, "b", false)
	wantChanges(t, replica.Cluster, "")
	wantChanges(t, leader.Cluster, "")

	for _, member := range []*rig.Member{leader, replica} {
		member.SetDCS(`{"postgresql": {"parameters": {"max_connections": 150, "max_worker_processes": 6}}}`, "max_worker_processes")
	}
	wantChanges(t, leader.Cluster, "max_connections max_worker_processes")
	wantChanges(t, replica.Cluster, "max_connections") // it keeps what its leader still has

	t.Log("pghuge has Patroni reload its file, and so an edit of that counts")
	rig.Write(t, replica.YAML, rig.Read(t, replica.YAML)+"  parameters: {fsync: off}\n")
	wantChanges(t, replica.Cluster, "max_connections fsync!")
}
