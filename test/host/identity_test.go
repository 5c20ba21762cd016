package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// debianCluster makes and starts a cluster with Debian's own tools.
func debianCluster(t *testing.T, version, name string) {
	rig.Sh(t, `LC_ALL=C pg_createcluster "$1" "$2" --port 5600 -o shared_buffers=16MB -o listen_addresses= \
		--start -- --no-sync --wal-segsize=1`, version, name)
	t.Cleanup(func() {
		rig.Sh(t, `pg_lsclusters --no-header | while read -r version name _; do
			pg_ctlcluster --mode immediate "$version" "$name" stop || true
		done`)
	})
}

// ourLines counts the lines, in all of Debian's clusters, that set huge_pages.
func ourLines(t *testing.T) string {
	return rig.Sh(t, `cat /etc/postgresql/*/*/postgresql.conf /var/lib/postgresql/*/*/postgresql.auto.conf |
		grep -c ^huge_pages || true`)
}

func TestAClusterOnALateVolumeKeepsItsPagesUntilItIsForgotten(t *testing.T) {
	rig.Real(t)
	const volume, elsewhere = "/var/lib/postgresql/volume", "/run/detached"
	other, c := rig.NewCluster(t).Start(), rig.NewCluster(t)
	rig.Sh(t, `mkdir -p "$1" "$2"; mount -t tmpfs -o mode=755 volume "$2"; mount --bind "$2" "$1"; mv "$3" "$1/data"`,
		volume, elsewhere, c.DataDir)
	t.Cleanup(func() { rig.Sh(t, `umount "$1"`, elsewhere) })
	c.DataDir, c.Config = volume+"/data", volume+"/data/postgresql.conf"
	c.Start()
	need := apply(t).Want(0, "applied").Cluster(other.DataDir).PagesNeeded
	pool, sysctl := rig.Pool(t), rig.Read(t, "/etc/sysctl.d/zz-pghuge.conf")
	detach := func() {
		c.Stop("fast")
		rig.Sh(t, `umount "$1"`, volume)
	}

	detach()
	rig.Pghuge(t, "boot").Want(0, "unchanged")
	apply(t).Want(0, "unchanged").WantFinding("warning", "cluster-unseen", "--forget "+c.DataDir)
	rig.Pghuge(t, "check").Want(1, "unchanged").WantFinding("warning", "cluster-unseen").WantHas("idle-pages", false)
	rollback(t, "--all").WantRefusal("cluster-unseen")
	rig.Equal(t, "the pool", rig.Pool(t), pool)
	rig.Equal(t, "the sysctl file", rig.Read(t, "/etc/sysctl.d/zz-pghuge.conf"), sysctl)
	rig.Sh(t, `mount --bind "$1" "$2"`, elsewhere, volume)
	c.Start().WantHuge(true)
	apply(t, "--forget", c.DataDir).WantError("usage", "is there")

	detach()
	apply(t, "--forget", c.DataDir).Want(0, "applied").WantFinding("info", "cluster-released")
	rig.Equal(t, "the pool without it", rig.Pool(t), need)
	rollback(t).WantSuccess().WantHas("cluster-unseen", false)
	rollback(t, "--all").Want(0, "applied")
	rig.Equal(t, "the pool at the end", rig.Pool(t), 0)
}

func TestAnEmptiedDataDirectoryIsNoEvidenceForBoot(t *testing.T) {
	c := running(t)
	apply(t).Want(0, "applied")
	pool := rig.Pool(t)
	c.Stop("fast")
	rig.Sh(t, `rm -r "$1"`, c.DataDir) // as before a standby is cloned again
	rig.Pghuge(t, "boot").Want(0, "unchanged")
	rig.Equal(t, "the pool", rig.Pool(t), pool)
}

func TestAClusterIsFollowedThroughARenameAndTwoMoves(t *testing.T) {
	rig.Real(t)
	version := fmt.Sprint(rig.DebianMajor(t))
	debianCluster(t, version, "old")
	apply(t).Want(0, "applied")
	pool := rig.Pool(t)

	rig.Sh(t, `pg_renamecluster "$1" old new`, version)
	rig.Pghuge(t, "check").Want(0, "unchanged").WantFinding("info", "cluster-moved")
	apply(t).Want(0, "unchanged")
	// The second move leaves the old directory behind, as rsync does.
	for _, move := range [][]string{{"mv", "new", "moved"}, {"cp -a", "moved", "copied"}} {
		rig.Sh(t, `cd "/var/lib/postgresql/$1"; pg_ctlcluster "$1" new stop; $2 "$3" "$4"
			pg_conftool "$1" new set data_directory "$PWD/$4"; pg_ctlcluster "$1" new start`,
			append([]string{version}, move...)...)
		report := rig.Pghuge(t, "boot").Want(0, "unchanged").WantFinding("info", "cluster-moved")
		rig.Equal(t, "the clusters", len(report.Clusters), 1)
		rig.Equal(t, "the pool", rig.Pool(t), pool)
	}

	report := rollback(t, "--cluster", version+"/new").Want(0, "applied")
	rig.Equal(t, "on huge pages", report.Cluster(version+"/new").OnHugePages, false)
	rig.Equal(t, "the lines that set huge_pages", ourLines(t), "0")
	rig.Equal(t, "the pool at the end", rig.Pool(t), 0)
}

func TestAMovedDataDirectoryTakesItsSettingAlongAndAStandbyIsNotMistakenForIt(t *testing.T) {
	c := running(t)
	config := rig.Read(t, c.Config)
	standby := rig.NewCluster(t)
	rig.Sh(t, `rm -r "$1"`, standby.DataDir)
	rig.Must(t, c.Run("pg_basebackup", "-R", "-c", "fast", "--no-sync", "-D", standby.DataDir))
	standby.Set(fmt.Sprint("port = ", standby.Port), "huge_pages = off")
	standby.Start()
	apply(t, "--pgdata", c.DataDir).Want(0, "applied")

	c.Stop("fast")
	c.Move("/var/lib/postgresql/moved")
	rig.Pghuge(t, "check").WantHas("cluster-moved", false).WantFinding("warning", "cluster-unseen")
	c.Start()
	rollback(t).Want(0, "applied")
	c.WantHuge(false)
	rig.Equal(t, "the configuration", rig.Read(t, c.Config), config)
}

func TestPgUpgradeclusterToANewerMajorNeedsNoManualStep(t *testing.T) {
	rig.Real(t)
	version, newer := fmt.Sprint(rig.DebianMajor(t)), "18"
	if rig.BinDir(18) == "" || rig.DebianMajor(t) >= 18 {
		rig.Lacks(t, "PostgreSQL 18 beside an older one of Debian's: scripts/setup.sh majors installs it")
	}
	const hook = "/etc/postgresql-common/pg_upgradecluster.d/pghuge"
	rig.Sh(t, `mkdir /run/majors; mount -t tmpfs -o mode=755 majors /run/majors
		for dir in /usr/lib/postgresql/*; do mkdir /run/majors/"${dir##*/}"; mount --bind "$dir" /run/majors/"${dir##*/}"; done
		ln -s "${1%/bin}" /run/majors/18; mount --rbind /run/majors /usr/lib/postgresql
		sed "s,/usr/bin/pghuge,$(command -v pghuge)," "$2/packaging/upgrade/pghuge.sh" >"$3"; chmod 755 "$3"`,
		rig.BinDir(18), rig.Repo(), hook)
	t.Cleanup(func() { rig.Sh(t, `rm "$1"; umount --lazy /usr/lib/postgresql /run/majors; rmdir /run/majors`, hook) })

	for _, c := range []struct {
		method, headroom string
		fits             bool
	}{{"link", "0", false}, {"upgrade", "16MB", true}} {
		t.Run(c.method, func(t *testing.T) {
			rig.Real(t)
			rig.Policy(t, noneOnDemand+"headroom = \""+c.headroom+"\"\n")
			debianCluster(t, version, "main")
			const psql = `cd /; runuser -u postgres -- psql -XAtq -h /run/postgresql -p 5600 -c "$1"`
			rig.Sh(t, psql, "create table kept as select 1")
			apply(t).Want(0, "applied")

			// This gives the new cluster what pg_upgrade wants it to share with the old.
			rig.Write(t, "/etc/postgresql-common/createcluster.d/test.conf",
				"initdb_options = '--no-data-checksums --no-sync --wal-segsize=1'\n")
			out := rig.Sh(t, `trap 'rm /etc/postgresql-common/createcluster.d/test.conf' EXIT
				LC_ALL=C pg_upgradecluster -v "$1" -m "$2" "$3" main 2>&1`, newer, c.method, version)
			rig.Equal(t, "the rows", rig.Sh(t, psql, "select count(*) from kept"), "1")
			rig.Equal(t, "an apply being asked for", strings.Contains(out, "run `pghuge apply`"), !c.fits)
			if !c.fits {
				// No start hook has grown the pool, since there is no systemd.
				rig.Pghuge(t, "check").Want(1, "unchanged").WantFinding("warning", "silent-fallback")
			}
			report := apply(t).WantSuccess().WantFinding("info", "cluster-moved")
			rig.Equal(t, "the status", rig.Sh(t, psql, "show huge_pages_status"), "on")
			rig.Equal(t, "huge_pages", report.Cluster(newer+"/main").Configured, "on")
			rig.Equal(t, "a further restart", len(report.Restarts) > 0, !c.fits)
			rig.Equal(t, "a pool for one cluster", rig.Pool(t) < 2*report.Cluster(newer+"/main").PagesNeeded, true)
			rig.Pghuge(t, "check").Want(0, "unchanged")

			rollback(t, "--all").Want(0, "applied")
			rig.Equal(t, "the status after the rollback", rig.Sh(t, psql, "show huge_pages_status"), "off")
			rig.Equal(t, "the lines that turn it on",
				rig.Sh(t, "grep -rh '^huge_pages = on' /etc/postgresql /var/lib/postgresql/*/*/*.conf || true"), "")
			rig.Equal(t, "the pool", rig.Pool(t), 0)
		})
	}
}
