package host

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestThePlannedCountStartsTheServerAndOneFewerDoesNot(t *testing.T) {
	for major := 12; major <= 19; major++ {
		if rig.BinDir(major) == "" && (major == 14 || major == 16) {
			continue // CI installs the others, and these run where they are found
		}
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major).Start()
			c.Set("shared_buffers = 100MB", "max_connections = 300", "shared_preload_libraries = pg_stat_statements",
				"pg_stat_statements.max = 50000")
			cluster := apply(t).Want(0, "applied").Cluster(c.DataDir)
			rig.Equal(t, "the version", cluster.Version, major)
			rig.Equal(t, "the pool", rig.Pool(t), cluster.PagesNeeded)
			c.WantHuge(true)

			c.Stop("fast")
			rig.SetOnDemand(t, 0)
			rig.SetPool(t, cluster.PagesNeeded-1)
			if err := c.TryStart(); err == nil ||
				!strings.Contains(err.Error(), "could not map anonymous shared memory") {
				t.Fatalf("with one page fewer the start gave %v", err)
			}
		})
	}
}

func TestAServerThatIsDownForLackOfPagesIsSizedByItsBinary(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "shared_buffers = 64MB", "huge_pages = on")
	rig.SetPool(t, 32)
	if c.TryStart() == nil {
		t.Fatal("a pool equal to shared_buffers was enough")
	}
	own, err := c.Command("postgres", "-C", "shared_memory_size_in_huge_pages").Output()
	rig.Must(t, err)

	report := apply(t, "--pgdata", c.DataDir).Want(0, "applied").WantSteps("pool file")
	rig.Equal(t, "the target", fmt.Sprintln(report.Pools[0].Target), string(own))
	rig.Equal(t, "the postmaster of a cluster that was stopped", c.PID(), 0)
	c.Start().WantHuge(true)

	// huge_pages = on was not ours, so a rollback must not take its pages.
	rollback(t).Want(0, "unchanged").WantFinding("warning", "pages-still-held")
	c.Restart()
	c.WantHuge(true)
	c.Set("huge_pages = try")
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the pool", rig.Pool(t), 32)
}

func TestASilentFallbackAndIdlePagesAreReported(t *testing.T) {
	rig.Real(t)
	rig.SetPool(t, 32)
	c := rig.NewCluster(t, "shared_buffers = 64MB").Start()
	for _, command := range []string{"status", "plan"} {
		report := rig.Pghuge(t, command).WantFinding("warning", "silent-fallback").
			WantFinding("warning", "idle-pages", "64 MiB")
		rig.Equal(t, "the target", report.Pools[0].Target, report.Cluster(c.DataDir).PagesNeeded)
		rig.Equal(t, "the page size", report.Cluster(c.DataDir).PageSizeActual, 4096)
	}
}

func TestPendingSettingsAreSizedWithoutTouchingTheServer(t *testing.T) {
	c := running(t, "autovacuum = off")
	before := plan(t).Cluster(c.DataDir).PagesNeeded
	c.SQL("alter system set max_connections = 1000")
	c.Set("shared_preload_libraries = pg_stat_statements")
	// The first login leaves cache files, which are the server's and not ours.
	const listing = `find "$1" ! -name 'pg_internal.init*' ! -path '*/pg_wal/*' ! -type d -printf '%p %s %T@\n' | sort; ls /dev/shm | grep -c pghuge || true`
	c.SQL("checkpoint")
	tree, check := rig.Sh(t, listing, c.DataDir), untouched(t, c)

	report := plan(t).Want(0, "planned").
		WantFinding("warning", "pending-settings", "max_connections = 1000 (now 100)", "shared_preload_libraries")
	check()
	rig.Equal(t, "the data directory", rig.Sh(t, listing, c.DataDir), tree)
	need := report.Cluster(c.DataDir).PagesNeeded
	rig.Equal(t, "a larger need", need > before+10, true)
	rig.SetPool(t, need)
	c.Restart()
	c.WantHuge(true)
}

func TestEverySpellingOfASizeGivesOnePlan(t *testing.T) {
	c := running(t)
	need := func(value string) int64 {
		c.Set("shared_buffers = " + value)
		return plan(t).Cluster(c.DataDir).SharedMemory
	}
	want := need("'2GB'")
	rig.Equal(t, "the size in blocks", need("262144"), want)
	rig.Equal(t, "the size in kB", need("2097152kB"), want)
	if got := need("15900MB"); got <= 15900<<20 || got >= need("16GB") {
		t.Fatalf("15900MB needs %d bytes, want between that and the need of 16GB", got)
	}
}

func TestTheWinningLinesDecideTheSizeAndTakeTheEdit(t *testing.T) {
	c := running(t, "huge_pages = try")
	c.Write("conf.d/size.conf", "shared_buffers = 16GB\n")
	c.Set("include_dir = 'conf.d'")
	c.SQL("alter system set huge_pages = off")
	rig.Equal(t, "a size for 16GB", plan(t).Cluster(c.DataDir).PagesNeeded > 8192, true)

	c.Write("conf.d/size.conf", "shared_buffers = 32MB\n")
	main, files := rig.Read(t, c.Config), c.Files()
	report := apply(t).Want(0, "applied").WantSteps("pool on-demand file setting restart")
	rig.Equal(t, "the edited file", report.Steps[3].Target, c.DataDir+"/postgresql.auto.conf")
	rig.Equal(t, "postgresql.conf", rig.Read(t, c.Config), main)
	c.WantHuge(true)
	rollback(t).Want(0, "applied")
	rig.Equal(t, "the files", c.Files(), files)
}

func TestHugePagesOffOnTheCommandLineIsRefused(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t).Start("-c huge_pages=off")
	defer untouched(t, c)()
	apply(t).WantRefusal("setting-overridden", "command line", strconv.Itoa(c.PID()))
}

func TestAnEstimateIsShownAndNeverApplied(t *testing.T) {
	c := running(t)
	defer untouched(t, c)()
	cluster := apply(t, "--bindir", "/nowhere").WantRefusal("sizing-failed", "/nowhere/postgres").Cluster(c.DataDir)
	rig.Equal(t, "sizing", cluster.Sizing, "estimate")
	rig.Equal(t, "an estimate at or above the need", cluster.PagesNeeded >= plan(t).Cluster(c.DataDir).PagesNeeded, true)
}

func TestAProbeThatHangsIsGivenUp(t *testing.T) {
	c := running(t)
	defer untouched(t, c)()
	rig.Sh(t, `mkdir -p /var/lib/hang; printf '#!/bin/sh\nsleep 1000\n' >/var/lib/hang/postgres; chmod 755 /var/lib/hang/postgres`)
	apply(t, "--bindir", "/var/lib/hang").WantRefusal("sizing-failed", "no answer")
	rig.Equal(t, "the probes left running", rig.Sh(t, "pgrep -cx sleep || true"), "0")
}
