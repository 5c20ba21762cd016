package host

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// twoLocales gives the sandbox a locale archive with aa_AA and bb_BB. remove takes bb_BB out as locale-gen would, by
// making a new archive, and restore puts it back.
func twoLocales(t *testing.T) (remove, restore func()) {
	if _, err := os.Stat("/usr/share/i18n/locales/C"); err != nil {
		rig.Lacks(t, "the package locales")
	}
	rig.Sh(t, `mount -t tmpfs -o mode=755 locales /usr/lib/locale`)
	t.Cleanup(func() { rig.Sh(t, `umount --lazy /usr/lib/locale`) })
	rig.Sh(t, `cd /usr/lib/locale; localedef -i C -f ISO-8859-1 aa_AA; cp locale-archive one
		localedef -i C -f ISO-8859-1 bb_BB; cp locale-archive both`)
	use := func(archive string) func() {
		return func() { rig.Sh(t, `cd /usr/lib/locale; cp "$1" next; mv next locale-archive`, archive) }
	}
	return use("one"), use("both")
}

const createShop = "create database shop template template0 encoding 'LATIN1' lc_collate 'bb_BB' lc_ctype 'bb_BB'"

func TestADatabaseWhoseLocaleHasGoneIsNotLeftWithoutLogins(t *testing.T) {
	rig.Real(t)
	remove, restore := twoLocales(t)
	c := rig.NewCluster(t, "lc_time = 'aa_AA'", "log_connections = on").Start()
	c.SQL(createShop)
	plan(t).Want(0, "planned").WantHas("would-be-lost", false)

	remove()
	fix := plan(t).WantRefusal("would-be-lost", `"shop"`, "bb_BB").Fix("would-be-lost")
	wantCheck(t, 2).WantFinding("blocker", "would-be-lost", `"shop"`, "bb_BB")
	rig.Equal(t, "a login to shop", strings.Contains(rig.Read(t, c.Log), "database=shop"), false)
	rig.Must(t, c.Run("psql", "-Xc", "select", "shop"))
	plan(t, "--accept", fix.Says("add `--accept *`")[0]).Want(0, "planned")

	fix.Says("Repair that before it stops")
	restore()
	plan(t).Want(0, "planned")
	wantWell(t, c)

	t.Log("a restart takes nothing from a database that has no logins as it is")
	remove()
	c.Restart()
	plan(t).Want(0, "planned").WantFinding("warning", "would-be-lost", `"shop"`, "already")
}

func TestAnAddressThatTheNextStartWouldSkipIsRefused(t *testing.T) {
	rig.Real(t)
	hosts := rig.Read(t, "/etc/hosts")
	t.Cleanup(func() { rig.Write(t, "/etc/hosts", hosts) })
	rig.Write(t, "/etc/hosts", hosts+"127.0.0.3 db-vip\n")
	// The address comes and goes in a network namespace of the test's own.
	rig.Sh(t, `ip netns add offer; ip -n offer link set lo up; ip -n offer address add 192.0.2.7/32 dev lo`)
	t.Cleanup(func() { rig.Sh(t, `ip netns delete offer`) })
	inside := []string{"nsenter", "--net=/run/netns/offer"}
	planInside := func() rig.Report { return rig.Command(t, inside, "plan").Report() }
	c := rig.NewCluster(t, "listen_addresses = '127.0.0.1, 192.0.2.7, db-vip, 192.0.2.99'")
	rig.Sh(t, `nsenter --net=/run/netns/offer runuser -u postgres -- "$1/pg_ctl" start -D "$2" -l "$3"`, c.BinDir, c.DataDir, c.Log)
	planInside().Want(0, "planned")

	rig.Write(t, "/etc/hosts", hosts+"127.0.0.4 db-vip\n")
	planInside().WantRefusal("would-be-lost", "127.0.0.3", "db-vip")
	rig.Write(t, "/etc/hosts", hosts+"127.0.0.3 db-vip\n")

	rig.Sh(t, `ip -n offer address delete 192.0.2.7/32 dev lo`)
	planInside().WantRefusal("would-be-lost", "192.0.2.7", "no longer has")
	rig.Sh(t, `nsenter --net=/run/netns/offer sh -c 'echo 1 >/proc/sys/net/ipv4/ip_nonlocal_bind'`)
	planInside().WantHas("would-be-lost", false)
}

// writeCertificate gives the cluster a key, and a certificate that is valid until some time from now.
func writeCertificate(t *testing.T, c *rig.Cluster, lasts time.Duration) {
	public, private, err := ed25519.GenerateKey(nil)
	rig.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(lasts)}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	rig.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Must(t, err)
	c.Write("server.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	rig.Must(t, os.Chmod(c.Write("server.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))), 0o600))
}

func TestALibraryOrACertificateThatWouldShutClientsOutIsRefused(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "listen_addresses = '127.0.0.1'", "ssl = on", "session_preload_libraries = 'auto_explain'")
	writeCertificate(t, c, time.Hour)
	c.Start()
	plan(t).Want(0, "planned")

	writeCertificate(t, c, -time.Hour)
	plan(t).WantRefusal("would-be-lost", "TLS", "server.crt")
	writeCertificate(t, c, time.Hour)

	c.SQL("create database shop")
	c.SQL("alter database shop set session_preload_libraries = 'auto_explain', 'uninstalled'")
	plan(t).WantRefusal("would-be-lost", `"shop"`, "uninstalled")
	c.SQL("drop database shop")

	c.Set("session_preload_libraries = 'uninstalled'")
	plan(t).WantRefusal("would-be-lost", "logins", "uninstalled")
}

// duringRestart has a script run as restart.before: after the last full look at the server, and before its stop.
func duringRestart(t *testing.T, script string) {
	rig.Policy(t, fmt.Sprintf("[restart]\ntimeout = '6s'\nbefore = ['sh', '-ec', %q]", script))
}

func TestWhatARestartLosesIsNamedAndCriticalUntilItIsBack(t *testing.T) {
	rig.Real(t)
	_, restore := twoLocales(t)
	hosts := rig.Read(t, "/etc/hosts")
	t.Cleanup(func() { rig.Write(t, "/etc/hosts", hosts) })
	rig.Write(t, "/etc/hosts", hosts+"127.0.0.3 db-vip\n")
	c := rig.NewCluster(t, "lc_time = 'aa_AA'", "listen_addresses = '127.0.0.1, db-vip'").Start()
	next := rig.NewCluster(t).Start()
	c.SQL(createShop)
	c.SQL("create database dropped")
	c.SQL("select pg_create_physical_replication_slot('kept')")
	pid := next.PID()

	duringRestart(t, fmt.Sprintf(`cd /usr/lib/locale; cp one next; mv next locale-archive
		sed -i s/127.0.0.3/192.0.2.7/ /etc/hosts; rm -r %s/pg_replslot/kept
		%s/psql -h /run/postgresql -p %d -U postgres -c 'drop database dropped'`, c.DataDir, c.BinDir, c.Port))
	code, stdout, stderr := rig.Text(t, "apply", "--yes")
	text := stdout + stderr
	if code != 4 || strings.Contains(text, "Applied.") || !strings.Contains(text, `"shop"`) || strings.Contains(text, "dropped\"") {
		t.Fatalf("exit %d:\n%s", code, text)
	}
	c.WantHuge(true)
	rig.Equal(t, "the next server's postmaster", next.PID(), pid)
	rig.Equal(t, "the history's outcome", rig.Pghuge(t, "history").Runs[0].Outcome, "needs_attention")
	wantCheck(t, 2).WantFinding("blocker", "service-lost", `"shop"`, "locale").
		WantFinding("blocker", "service-lost", "127.0.0.3", "could not bind").WantFinding("blocker", "service-lost", `slot "kept"`)

	rig.Policy(t, "")
	apply(t, "--accept", "address").Want(4, "needs_attention").WantError("service-lost")
	rig.Equal(t, "the next server's postmaster", next.PID(), pid)

	t.Log("each is cured, or given up as the fix says")
	restore()
	c.Restart()
	fix := wantCheck(t, 2).Fix("service-lost")
	wantWayOut(t, apply(t, "--accept", fix.Says("run `pghuge apply --accept *`")[0]), c, next)
	next.WantHuge(true)
	wantCheck(t, 0)
}

func TestAStandbyAndAnArchiveThatDoNotComeBackAreLosses(t *testing.T) {
	primary, standby := replicated(t, 17)
	const archiver = "/var/lib/postgresql/archiver"
	rig.Sh(t, `install /bin/true "$1"`, archiver)
	primary.Set("archive_mode = on", "archive_command = '"+archiver+" %p'", "synchronous_standby_names = 'walreceiver'")
	primary.Restart()
	wantReplicates(t, primary, standby)
	primary.SQL("select pg_switch_wal()")
	rig.Await(t, "a file is archived", func() bool { return primary.SQL("select archived_count > 0 from pg_stat_archiver") == "t" })

	// A client that only stores WAL, and ends with its connection, is no standby.
	receiver := primary.Command("pg_receivewal", "--no-loop", "-D", "/var/lib/postgresql")
	rig.Must(t, receiver.Start())
	defer func() { _ = receiver.Wait() }()
	defer func() { _ = receiver.Process.Kill() }()
	rig.Await(t, "both stream", func() bool {
		return primary.SQL("select count(*) from pg_stat_replication where state = 'streaming'") == "2"
	})
	caughtUp := func() {
		rig.Await(t, "the standby has all the WAL", func() bool {
			return primary.SQL("select bool_or(replay_lsn = pg_current_wal_lsn()) from pg_stat_replication") == "t"
		})
	}
	caughtUp()
	forceRestart(t, primary).Want(0, "applied").WantHas("service-lost", false)
	rig.Equal(t, "the standbys at its end", primary.SQL("select count(*) from pg_stat_replication"), "1")

	caughtUp()
	duringRestart(t, fmt.Sprintf("rm %s; runuser -u postgres -- %s/pg_ctl stop -D %s", archiver, standby.BinDir, standby.DataDir))
	forceRestart(t, primary).Want(4, "needs_attention").WantError("service-lost").
		WantFinding("blocker", "service-lost", `standby "walreceiver"`).
		WantFinding("blocker", "service-lost", "commit", "synchronous_standby_names").
		WantFinding("blocker", "service-lost", "archiving", "exit code 127")
	wantCheck(t, 2).WantFinding("blocker", "service-lost", "walreceiver")

	rig.Sh(t, `install /bin/true "$1"`, archiver)
	standby.Start()
	primary.Restart()
	rig.Await(t, "check sees the cure", func() bool { return !rig.Pghuge(t, "check").Has("service-lost") })
}

func TestARestartThatSomeoneElseMakesIsCheckedToo(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "listen_addresses = '127.0.0.1'", "ssl = on")
	writeCertificate(t, c, time.Hour)
	c.Start()
	apply(t, "--no-restart").Want(0, "applied")
	c.Restart()
	wantCheck(t, 0)

	c.Stop("fast")
	c.Start("-c ssl=off -c default_transaction_read_only=on")
	wantCheck(t, 2).WantFinding("blocker", "service-lost", "TLS").WantFinding("blocker", "service-lost", "read_only")
	look := rig.ManualCommands(t, "runbook.md", "PghugeServiceLost")[0]
	wantText(t, rig.Sh(t, rig.WithSudo(strings.TrimPrefix(look, "sudo "))), "service-lost", "TLS")
	apply(t).Want(4, "needs_attention").WantError("service-lost")
	c.Restart()
	wantCheck(t, 0)

	t.Log("once a run has seen all of it back, later changes are the operator's own")
	apply(t).Want(0, "unchanged")
	c.Stop("fast")
	c.Start("-c ssl=off")
	wantCheck(t, 0)
}

func TestAnAcceptedPortIsLookedForInPlaceOfTheOld(t *testing.T) {
	c := running(t, "listen_addresses = '127.0.0.1'")
	c.Port += 1000
	c.Set(fmt.Sprint("port = ", c.Port), "listen_addresses = '127.0.0.2'")
	apply(t, "--accept", "port,listen_addresses").Want(0, "applied").WantHas("service-lost", false)
	wantCheck(t, 0)
}

func TestADelayedStandbyRestartsWithASlotOrTheOperatorsWord(t *testing.T) {
	primary, standby := replicated(t, rig.DebianMajor(t))
	set := func(setting string) {
		standby.SQL("alter system set " + setting)
		standby.SQL("select pg_reload_conf()")
	}
	set("recovery_min_apply_delay = '1h'")
	rig.Await(t, "a commit waits for its hour", func() bool {
		primary.SQL("insert into beats values (2)")
		return standby.SQL("select count(*) from pg_stat_activity where wait_event = 'RecoveryApplyDelay'") == "1"
	})
	for _, c := range []*rig.Cluster{standby, primary} {
		only := "--pgdata=" + c.DataDir
		plan(t, only).WantFinding("warning", "restart-owed", "recovery_min_apply_delay", "1h", "no slot")
		plan(t, only, "--accept", "recovery_min_apply_delay").WantFinding("warning", "standby", "receives no WAL")
	}

	t.Log("its primary does not wait for it")
	apply(t, "--pgdata", primary.DataDir, "--accept", "recovery_min_apply_delay").Want(0, "applied").
		WantFinding("info", "standby", "was not waited for")

	t.Log("nor does its own restart, with a slot")
	primary.SQL("select pg_create_physical_replication_slot('late', true)")
	set("recovery_min_apply_delay = 0")
	set("primary_slot_name = 'late'")
	wantReplicates(t, primary, standby)
	set("recovery_min_apply_delay = '1h'")
	rig.Await(t, "a commit waits for its hour", func() bool {
		primary.SQL("insert into beats values (3)")
		return standby.SQL("select count(*) from pg_stat_activity where wait_event = 'RecoveryApplyDelay'") == "1"
	})
	apply(t).Want(0, "applied").WantFinding("warning", "standby", "receives no WAL", "its slot")
	standby.WantHuge(true)
	wantCheck(t, 0)
}

func TestAStandbyWhoseWALACheckpointWouldRemoveIsWaitedFor(t *testing.T) {
	primary, standby := replicated(t, 12)
	receiver := standby.SQL("select pid from pg_stat_wal_receiver")
	rig.Sh(t, `kill -STOP "$1"`, receiver)
	defer rig.Sh(t, `kill -CONT "$1"`, receiver)
	primary.SQL("select pg_logical_emit_message(false, 'fill', repeat('x', 1000000)) from generate_series(1, 50)")
	plan(t, "--pgdata", primary.DataDir).WantFinding("warning", "standby", "the restart waits", "could remove WAL")
}

func TestTheWatchdogsStartIsHeldToWhatTheKilledRunNoted(t *testing.T) {
	rig.Real(t)
	const quickRetry = "wal_retrieve_retry_interval = 100ms"
	publisher := rig.NewClusterOf(t, 18, "wal_level = logical").Start()
	subscriber := rig.NewClusterOf(t, 18, quickRetry).Start()
	publisher.SQL("create publication orders")
	subscriber.SQL(fmt.Sprintf("create subscription orders connection 'host=/run/postgresql port=%d' publication orders", publisher.Port))
	rig.Await(t, "it receives", func() bool { return subscriber.SQL("select count(received_lsn) from pg_stat_subscription") == "1" })

	rig.Policy(t, "[restart]\ntimeout = '6s'")
	resume := subscriber.HangStop()
	run := rig.Command(t, nil, forced(subscriber, "--yes")...)
	rig.Must(t, run.Start())
	rig.Await(t, "the stop has begun", func() bool {
		return strings.Contains(rig.Read(t, subscriber.DataDir+"/postmaster.pid"), "stopping")
	})
	run.Kill()
	publisher.Stop("fast")
	resume()
	rig.Await(t, "the watchdog has ended", func() bool { return rig.Watchdogs(t) == nil })

	runs := rig.Pghuge(t, "history").Runs
	last := runs[len(runs)-1]
	rig.Equal(t, "the last run", last.Command+" "+last.Outcome, "watchdog needs_attention")
	wantCheck(t, 2).WantFinding("blocker", "service-lost", `subscription "orders"`, "could not connect to the publisher")
	publisher.Start()
	rig.Await(t, "check sees the cure", func() bool { return !rig.Pghuge(t, "check").Has("service-lost") })
}

func TestAnICULocaleIsLookedForOnceTheServersCodeIsReplaced(t *testing.T) {
	rig.Real(t)
	const library = "/var/lib/postgresql/explain.so"
	c := rig.NewClusterOf(t, 17, "shared_preload_libraries = '"+library+"'", "icu_validation_level = disabled")
	install := func() { rig.Sh(t, `install "$("$1/pg_config" --pkglibdir)/auto_explain.so" "$2"`, c.BinDir, library) }
	install()
	c.Start()
	const create = "create database %s template template0 encoding 'UTF8' locale_provider icu icu_locale '%s'"
	c.SQL(fmt.Sprintf(create, "german", "de-DE"))
	install()
	plan(t).WantHas("would-be-lost", false)

	// No ICU has this language, so it stands for one that a new library lacks.
	c.SQL(fmt.Sprintf(create, "lacking", "qq"))
	plan(t).WantRefusal("would-be-lost", `"lacking"`, "ICU")
}
