package host

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// crash kills a backend, and waits for the recovery.
func crash(t *testing.T, c *rig.Cluster) {
	t.Helper()
	recoveries := func() int { return strings.Count(rig.Read(t, c.Log), "ready to accept connections") }
	before := recoveries()
	checkpointer, err := strconv.Atoi(c.SQL("select pid from pg_stat_activity where backend_type = 'checkpointer'"))
	rig.Must(t, err)
	rig.Must(t, syscall.Kill(checkpointer, syscall.SIGKILL))
	rig.Await(t, "the recovery has ended", func() bool { return recoveries() > before || c.PID() == 0 })
}

func TestAServerWithIOUringSurvivesThreeCrashesAndCheckWatchesTheMargin(t *testing.T) {
	rig.Real(t)
	c := rig.NewClusterOf(t, 18, "max_connections = 300", "fsync = off")
	rig.Equal(t, "the margin without io_uring", plan(t, "--pgdata", c.DataDir).Cluster(c.DataDir).MarginPages, 0)
	c.Set("io_method = io_uring")
	rig.Policy(t, noneOnDemand)
	// Each recovery leaks its descriptors too.
	rig.Sh(t, `prlimit --nofile=4096 setpriv --reuid postgres --regid postgres --clear-groups "$1/pg_ctl" -D "$2" -l "$3" start`,
		c.BinDir, c.DataDir, c.Log)
	_, text, _ := rig.Text(t, "plan")
	wantText(t, text, "a margin of ")
	sized := apply(t).Want(0, "applied").Cluster(c.DataDir)
	rig.Equal(t, "the pool", rig.Pool(t), sized.PagesNeeded+sized.MarginPages)
	wantCheck(t, 0)

	crashes := 0
	for ; rig.Pghuge(t, "check").Code != 2; crashes++ {
		crash(t, c)
		c.WantHuge(true)
	}
	t.Logf("a margin of %d pages has served %d crashes", sized.MarginPages, crashes)
	rig.Equal(t, "three crashes having been survived", crashes >= 3, true)
	wantCheck(t, 2).WantFinding("blocker", "recovery-would-fail", "io_uring", "margin")
	apply(t).Want(0, "applied").WantSteps("pool")
	wantCheck(t, 0)
	crash(t, c)
	c.WantHuge(true)

	rollback(t, "--all").Want(0, "applied")
	rig.Equal(t, "the pool at the end", rig.Pool(t), 0)
}

// withLibrary gives a cluster testdata/library.c, and a key script that logs its calls and needs a file of the cluster's.
func withLibrary(t *testing.T, c *rig.Cluster) (calls func() int) {
	const log = "/var/lib/postgresql/key-calls"
	rig.Sh(t, `cc -shared -fPIC -I"$("$1/pg_config" --includedir-server)" -o /var/lib/postgresql/library.so "$2"`,
		c.BinDir, rig.Repo()+"/test/host/testdata/library.c")
	c.Write("keys/root.key", rig.Secret)
	rig.Sh(t, `chmod 700 "$1"`, c.Write("getkey", `#!/bin/sh
		echo call >>`+log+`; date +%N >"$PGDATA/keys/used"; test -s "$PGDATA/keys/root.key"`))
	c.Set("shared_preload_libraries = '/var/lib/postgresql/library'")
	return func() int { return strings.Count(rig.Read(t, log), "call") }
}

func TestALibraryThatReadsTheDataDirectoryIsMeasuredAndNotCalledAtEachCheck(t *testing.T) {
	rig.Real(t)
	c := rig.NewClusterOf(t, 17)
	calls := withLibrary(t, c)
	c.Start()
	rig.Sh(t, `rmdir "$1/base/jobs"; rm "$1/keys/used"`, c.DataDir)
	need := plan(t).Want(0, "planned").Cluster(c.DataDir).PagesNeeded
	rig.Equal(t, "the pages", fmt.Sprint(need), c.SQL("show shared_memory_size_in_huge_pages"))
	rig.Sh(t, `test ! -e "$1/base/jobs" -a ! -e "$1/keys/used"`, c.DataDir)
	apply(t).Want(0, "applied")

	starts := func(code int) int {
		t.Helper()
		return strings.Count(rig.Pghuge(t, "check", "--log-level=debug").Want(code, "unchanged").Stderr, "bin/postgres ")
	}
	rig.Equal(t, "the starts of the first check", starts(0), 2)
	then := calls()
	c.SQL("create table t (); checkpoint")
	rig.Equal(t, "the starts of the next", starts(0), 0)
	rig.Pghuge(t, "boot").Want(0, "unchanged")
	rig.Equal(t, "the key script's calls", calls(), then)

	for change, undo := range map[string]string{
		`echo "max_connections = 5000" >>postgresql.conf`: `sed -i '$d' postgresql.conf`,
		`echo nonsense >>pg_hba.conf`:                     `sed -i '$d' pg_hba.conf`,
		`mv ../library.so ../kept; touch ../library.so`:   `mv ../kept ../library.so`,
	} {
		rig.Sh(t, `cd "$1"; `+change+`; chown postgres: *.conf`, c.DataDir)
		wantCheck(t, 2).WantFinding("blocker", "start-would-fail")
		rig.Sh(t, `cd "$1"; `+undo+`; chown postgres: *.conf`, c.DataDir)
		wantCheck(t, 0)
	}
	rollback(t).Want(0, "applied")

	t.Log("a measurement below the running segment is not applied, unless a change explains it")
	c.Write("greedy", "")
	c.Restart()
	c.SQL("alter system set work_mem = '5MB'")
	c.SQL("select pg_reload_conf()")
	same := untouched(t, c)
	refused := apply(t).WantRefusal("sizing-failed", "no change pending", "preloaded libraries")
	refused.Fix("sizing-failed").Says("leave it out with skip = true in its policy entry")
	rig.Policy(t, fmt.Sprintf("[[cluster]]\ndata_dir = %q\nskip = true", c.DataDir))
	wantWayOut(t, apply(t), c)
	rig.Policy(t, "")
	same()
	rig.Sh(t, `rm "$1/greedy"`, c.DataDir)
	c.Set("max_connections = 50")
	apply(t).Want(0, "applied")
}

func TestAServerKeepsWhatItInheritedWhateverPghugeHas(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t)
	rig.Sh(t, `prlimit --nofile=3000:4000 --core=12345:unlimited nice -n 7 taskset -c 0 choom -n 123 -- \
		setpriv --reuid postgres --regid postgres --clear-groups "$1/pg_ctl" -D "$2" -l "$3" start`, c.BinDir, c.DataDir, c.Log)
	inherited := func() string {
		return rig.Sh(t, `cd /proc/$1; cat limits oom_score_adj; grep Cpus_allowed_list status; cut -d' ' -f19 stat`,
			fmt.Sprint(c.PID()))
	}
	before := inherited()
	for _, command := range []string{"apply", "rollback"} {
		rig.Command(t, []string{"prlimit", "--nofile=256:", "--core=0:", "--stack=4000000:", "nice", "-n", "15"}, command, "--yes").
			Report().Want(0, "applied").WantHas("started-by-hand", false)
		rig.Equal(t, "what it has after the "+command, inherited(), before)
	}
}

func TestAForkIsFoundWhateverItsProgramIsCalled(t *testing.T) {
	rig.Real(t)
	major := rig.DebianMajor(t)
	for _, name := range []string{"edb-postgres", "otherdb"} {
		c := rig.NewCluster(t)
		// It finds its other files from where it lies.
		tree := "/var/lib/postgresql/" + name
		rig.Sh(t, `bin=$1/lib/postgresql/$2/bin; mkdir -p "$bin"; ln -s /usr/share "$1"; ln -s "$3/../lib" "$bin/../lib"
			cp "$3"/{pg_ctl,psql,pg_controldata} "$bin"; cp "$3/postgres" "$bin/$4"`, tree, fmt.Sprint(major), c.BinDir, name)
		program := fmt.Sprintf("%s/lib/postgresql/%d/bin/%s", tree, major, name)
		rig.Must(t, c.Run("pg_ctl", "start", "-l", c.Log, "-p", program))
		apply(t).Want(0, "applied").WantFinding("warning", "untested-version", name)
		c.WantHuge(true)
		rig.Equal(t, "the program", rig.Sh(t, fmt.Sprintf("readlink /proc/%d/exe", c.PID())), program)
		c.Stop("fast")
		rig.Equal(t, "the sizing when stopped", rig.Pghuge(t, "status").Cluster(c.DataDir).Sizing, "exact")
		rollback(t).Want(0, "applied")
	}
}

func TestRootsConfigurationFilesAreLeftAloneAndDoNotStopAnApply(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "include_dir 'conf.d'")
	rig.Sh(t, `mkdir -m 755 "$1/conf.d"`, c.DataDir)
	c.Start()
	for _, script := range []string{`chown root: postgresql.conf; chmod 644 postgresql.conf`,
		`echo 'huge_pages = try' >conf.d/tuning.conf; chmod 644 conf.d/tuning.conf`} {
		rig.Sh(t, `cd "$1"; `+script, c.DataDir)
		files, roots := c.Files(), `cd "$1"; find . -user root -type f -exec md5sum {} +`
		theirs := rig.Sh(t, roots, c.DataDir)
		apply(t).Want(0, "applied").WantFinding("info", "config-read-only", "postgresql.auto.conf")
		c.WantHuge(true)
		rig.Equal(t, "root's files", rig.Sh(t, roots, c.DataDir), theirs)
		apply(t).Want(0, "unchanged")
		rollback(t).Want(0, "applied")
		wantNothingLeft(t, files, c)
	}

	t.Log("ALTER SYSTEM rewrites that file")
	apply(t).Want(0, "applied")
	c.SQL("alter system set work_mem = '5MB'")
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the settings", c.SQL("select current_setting('huge_pages'), current_setting('work_mem')"), "try|5MB")
}

func TestCheckNamesTheFileOfAnotherToolThatHasShrunkThePool(t *testing.T) {
	running(t)
	apply(t).Want(0, "applied")
	rig.Write(t, "/etc/sysctl.d/hugepage.conf", "vm.nr_hugepages = 3\n")
	rig.Sh(t, "echo 3 >/proc/sys/vm/nr_hugepages")
	wantCheck(t, 1).WantFinding("warning", "on-demand", "a crash recovery", "/etc/sysctl.d/hugepage.conf:1")
	rig.SetOnDemand(t, 0)
	wantCheck(t, 2).WantFinding("blocker", "recovery-would-fail", "/etc/sysctl.d/hugepage.conf:1")
}
