package host

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func sqlIn(t *testing.T, c *rig.Cluster, database string, statements ...string) string {
	t.Helper()
	args := []string{"-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	out, err := c.Command("psql", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", statements, err, out)
	}
	return strings.TrimSpace(string(out))
}

// table has one row to a block.
func table(name string, blocks int) string {
	return fmt.Sprintf(`create table %[1]s (n int primary key, filler char(1000)) with (fillfactor = 10);
		insert into %[1]s select n, '' from generate_series(1, %[2]d) n;`, name, blocks)
}

// cached lists the blocks in the cache that meet a condition. It leaves nothing, and on a standby needs the extension.
func cached(t *testing.T, c *rig.Cluster, condition string) []string {
	t.Helper()
	create := "create extension if not exists pg_buffercache"
	if c.SQL("select pg_is_in_recovery()") == "t" {
		create = "set jit = off"
	}
	return strings.Fields(sqlIn(t, c, "postgres", "begin", create, `select concat_ws('/', reldatabase, relfilenode,
		relforknumber, relblocknumber) from pg_buffercache where `+condition, "rollback"))
}

func blocksOf(t *testing.T, c *rig.Cluster, database, table string) string {
	return "relforknumber = 0 and relfilenode = " + sqlIn(t, c, database, "select pg_relation_filenode('"+table+"')")
}

func wantBack(t *testing.T, c *rig.Cluster, before []string) {
	t.Helper()
	now := slices.Sorted(slices.Values(cached(t, c, "relfilenode > 0")))
	back := slices.DeleteFunc(slices.Clone(before), func(block string) bool {
		_, found := slices.BinarySearch(now, block)
		return !found
	})
	if len(before) < 100 || len(back)*100 < len(before)*95 {
		t.Fatalf("%d of %d blocks are back", len(back), len(before))
	}
}

const objects = `select (select count(*) from pg_proc), (select count(*) from pg_namespace),
	(select count(*) from pg_class), (select count(*) from pg_extension), (select count(*) from pg_depend)`

func TestAFullCacheComesBackAndNothingIsLeftOrRun(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c := rig.NewClusterOf(t, major, "shared_buffers = 64MB", "autovacuum = off", "fsync = off").Start()
		rig.Sh(t, "install -d -o postgres /var/lib/postgresql/space")
		const odd, ran = `o'dd "näme"`, "/var/lib/postgresql/ran"
		// The owner of this database sets every trap that an owner can, and is helped with the event triggers.
		sqlIn(t, c, "postgres", "create role mallory login", "create database theirs owner mallory",
			"create tablespace space location '/var/lib/postgresql/space'", `create database "o'dd ""näme""" tablespace space`)
		sqlIn(t, c, "theirs", table("a", 3000), `set role mallory;
			create function trap() returns int language plpgsql immutable as
				$$ begin execute 'copy (select) to ''`+ran+`'''; return 1; end $$;
			create function on_ddl() returns event_trigger language plpgsql as 'begin perform public.trap(); end';
			create function public.pg_is_in_recovery() returns bool language sql as 'select public.trap() = 0';
			create function public.pg_filenode_relation(oid, oid) returns regclass language sql as 'select public.trap()::oid';
			alter database theirs set search_path = public, pg_catalog;
			alter database theirs set default_transaction_read_only = on;
			alter database theirs set statement_timeout = 1;
			alter database theirs set role = mallory;
			reset role;
			create event trigger on_ddl on ddl_command_start execute function on_ddl()`)
		sqlIn(t, c, odd, table("b", 3000))
		sqlIn(t, c, "postgres", table("c", 3000), "create unlogged table d as select * from c limit 100")
		rig.Equal(t, "the free buffers", len(cached(t, c, "relfilenode is null")), 0)
		inventory := func() string {
			return sqlIn(t, c, "postgres", objects) + sqlIn(t, c, odd, objects) +
				sqlIn(t, c, "dbname=theirs options='-c statement_timeout=0'", objects)
		}
		then, before := inventory(), cached(t, c, "true")

		cost := forceRestart(t, c).Want(0, "applied").WantHas("not-rewarmed", false).Restarts[0]
		wantBack(t, c, before)
		rig.Equal(t, "the blocks noted", cost.BlocksNoted, 8192)
		rig.Equal(t, "95% being reported as re-warmed", cost.BlocksRewarmed > 7782 && cost.BlocksRewarmed <= 8192, true)
		rig.Equal(t, "the objects", inventory(), then)

		t.Log("an event trigger that fires for replicas too")
		sqlIn(t, c, "dbname=theirs options='-c role=none -c statement_timeout=0 -c default_transaction_read_only=off'",
			"alter event trigger on_ddl enable always")
		forceRestart(t, c).Want(0, "applied").WantHas("not-rewarmed", major < 17)
		rig.Sh(t, `test ! -e "$1"`, ran)
	})
}

func TestTheHottestBlocksFitASmallerCacheAndWhatIsGoneOrLockedIsSkipped(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c := rig.NewClusterOf(t, major, "shared_buffers = 64MB", "autovacuum = off", "fsync = off",
			"max_prepared_transactions = 1").Start()
		c.SQL(table("cold", 3000) + table("hot", 500) + table("dropped", 100) + table("cut", 100) + table("locked", 100))
		c.Restart()
		touch := func(name string) string {
			return "set enable_seqscan = off; set enable_bitmapscan = off; select count(filler) from " + name + " where n > 0;"
		}
		c.SQL(touch("cold") + strings.Repeat(touch("hot")+touch("dropped")+touch("cut")+touch("locked"), 5))
		hot, cold, locked := blocksOf(t, c, "postgres", "hot"), blocksOf(t, c, "postgres", "cold"),
			blocksOf(t, c, "postgres", "locked")
		c.Set("shared_buffers = 16MB")
		// Between the list and the re-warm. A prepared transaction keeps its lock with no session.
		rig.Policy(t, fmt.Sprintf(`[restart]
			after = ["%s/psql", "-X", "host=/run/postgresql port=%d user=postgres", "-c", "drop table dropped",
				"-c", "delete from cut where n > 50", "-c", "vacuum cut", "-c", "begin; lock locked; prepare transaction 'x'"]`,
			c.BinDir, c.Port))
		cost := apply(t).Want(0, "applied").WantHas("not-rewarmed", false).WantHas("command-failed", false).Restarts[0]
		rig.Equal(t, "the hot blocks", len(cached(t, c, hot)), 500)
		rig.Equal(t, "the locked blocks", len(cached(t, c, locked)), 0)
		rig.Equal(t, "some cold blocks being back", len(cached(t, c, cold)) > 500, true)
		rig.Equal(t, "the re-warm being within the cache", cost.BlocksRewarmed < 2048, true)
	})
}

func TestWhatKeepsACacheFromBeingRewarmedIsOneFindingWithAWayOut(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		c := rig.NewClusterOf(t, major, "fsync = off").Start()
		c.SQL(table("a", 500))
		wantOne := func(report rig.Report, parts ...string) {
			t.Helper()
			report.Want(0, "applied").WantFinding("info", "not-rewarmed", parts...)
			rig.Equal(t, "the findings", strings.Count(report.Stdout, `"not-rewarmed"`), 1)
			rig.Equal(t, "the blocks re-warmed", report.Restarts[0].BlocksRewarmed, 0)
		}

		t.Log("no contrib package")
		extensions := c.SQL("select setting from pg_config where name = 'SHAREDIR'") + "/extension"
		rig.Sh(t, `mount -t tmpfs empty "$1"`, extensions)
		report := forceRestart(t, c)
		rig.Sh(t, `umount "$1"`, extensions)
		wantOne(report, "contrib")

		t.Log("autoprewarm")
		c.SQL("alter system set shared_preload_libraries = pg_prewarm")
		c.Restart()
		rig.Await(t, "autoprewarm runs", func() bool { return rig.Sh(t, "pgrep -f '^postgres: autoprewarm [lm]' || true") != "" })
		wantOne(forceRestart(t, c), "left to autoprewarm")
		c.SQL("alter system reset shared_preload_libraries")
		c.Restart()

		t.Log("no login")
		c.Write("pg_hba.conf", "local all all reject\n")
		rig.Must(t, c.Run("pg_ctl", "reload"))
		wantOne(forceRestart(t, c), "superuser", "shared_preload_libraries")
	})
}

func TestAStandbyIsRewarmedWhereTheExtensionsAreInstalled(t *testing.T) {
	onOldestAndNewest(t, func(t *testing.T, major int) {
		primary, standby := replicated(t, major)
		report := forceRestart(t, standby).Want(0, "applied").WantFinding("info", "not-rewarmed", "standby", "create the extensions")
		rig.Equal(t, "the findings", strings.Count(report.Stdout, `"not-rewarmed"`), 1)

		primary.SQL("create extension pg_buffercache; create schema \"Tools\"; create extension pg_prewarm schema \"Tools\"")
		primary.SQL(table("a", 500))
		wantReplicates(t, primary, standby)
		before := cached(t, standby, blocksOf(t, primary, "postgres", "a"))
		forceRestart(t, standby).Want(0, "applied")
		wantBack(t, standby, before)

		t.Log("the owner of the schema could swap the function")
		primary.SQL(`create role mallory; alter schema "Tools" owner to mallory`)
		wantReplicates(t, primary, standby)
		report = forceRestart(t, standby).Want(0, "applied").WantFinding("info", "not-rewarmed", "a schema that a superuser owns")
		rig.Equal(t, "the blocks re-warmed", report.Restarts[0].BlocksRewarmed, 0)
	})
}

func TestCtrlCEndsTheRewarmAndKeepsTheApply(t *testing.T) {
	c := running(t, "fsync = off", "max_prepared_transactions = 1")
	sqlIn(t, c, "postgres", "create database slow")
	sqlIn(t, c, "slow", table("a", 500))
	// Until this ends, no session in the database gets past its login.
	const rename = "begin; alter database slow rename to slower; prepare transaction 'rename'"
	c.SQL(rename)
	old := c.PID()
	run := rig.Command(t, nil, "apply", "--yes")
	rig.Must(t, run.Start())
	rig.Await(t, "the server is restarted", func() bool { return c.PID() != old && c.PID() != 0 })
	rig.Await(t, "the re-warm has got to it", func() bool {
		n, _ := strconv.Atoi(rig.Sh(t, "pgrep -cf '^postgres: postgres slow' || true"))
		return n > 0
	})
	pid := c.PID()
	rig.Must(t, run.Process.Signal(syscall.SIGINT))
	report := run.Report().Want(0, "applied").WantFinding("info", "not-rewarmed", "interrupted")
	wantText(t, report.Stderr, "re-warm the cache of "+c.DataDir)
	rig.Equal(t, "the postmaster", c.PID(), pid)
	c.WantHuge(true)

	rig.Policy(t, "[restart]\ntimeout = \"3s\"")
	c.SQL("rollback prepared 'rename'")
	sqlIn(t, c, "slow", "select count(*) from a")
	c.SQL(rename)
	report = rollback(t).Want(0, "applied").WantFinding("info", "not-rewarmed", "ended after 3s")
	wantText(t, report.Stderr, " blocks (")
}

func TestTheRewarmUsesTheOwnersPasswordAndNotTheCallersSettings(t *testing.T) {
	c := running(t, "unix_socket_directories = ''", "listen_addresses = '127.0.0.1'")
	rig.Must(t, c.Run("psql", "-Xh", "127.0.0.1", "-c", "alter role postgres password '"+rig.Secret+"'"))
	c.Write("pg_hba.conf", "host all all 127.0.0.1/32 scram-sha-256\n")
	rig.Must(t, c.Run("pg_ctl", "reload"))
	rig.Sh(t, `install -o postgres -m 600 <(echo "*:*:*:postgres:$1") ~postgres/.pgpass`, rig.Secret)
	t.Cleanup(func() { rig.Sh(t, "rm ~postgres/.pgpass") })
	report := rig.Command(t, []string{"env", "PGSERVICE=none", "PGSSLMODE=require", "PGPASSWORD=wrong"}, "apply", "--yes").
		Report().Want(0, "applied").WantHas("not-rewarmed", false)
	wantNoSecret(t, report)
	rig.Equal(t, "blocks being re-warmed", report.Restarts[0].BlocksRewarmed > 0, true)
}
