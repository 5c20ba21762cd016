//go:build container

package guest

import (
	"path/filepath"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// addPostgreSQL18 gives the guest this machine's build, with only the programs and libraries that an upgrade uses.
func (g guest) addPostgreSQL18() {
	if rig.BinDir(18) == "" {
		rig.Lacks(g.t, "PostgreSQL 18: scripts/setup.sh majors installs it")
	}
	prefix, tree := filepath.Dir(rig.BinDir(18)), g.t.TempDir()
	rig.Sh(g.t, `cd "$1"; programs=$(echo bin/postgres bin/initdb bin/psql bin/vacuumdb bin/pg_*)
		cp -rL --parents $programs lib/plpgsql.so lib/dict_snowball.so share/*.* share/extension share/timezone* \
			share/tsearch_data share/zoneinfo/UTC share/zoneinfo/Etc "$2"
		ldd $programs | awk -v own="$1" 'index($3, own) == 1 { print $3 }' | sort -u | xargs cp -Lt "$2/lib"`, prefix, tree)
	g.CopyTree(tree, prefix)
	g.Run("ln -s " + prefix + " /usr/lib/postgresql/18")
}

func TestPgUpgradeclusterByDumpNeedsNoManualStep(t *testing.T) {
	g := startContainer(t)
	g.addPostgreSQL18()
	g.sql(5432, "create table kept as select 1")
	g.apply()

	g.Run("pg_upgradecluster --force-packages --method dump 17 main") // dpkg does not know of 18
	check := g.pghuge("check").Want(0, "unchanged")
	rig.Equal(t, "the new cluster", g.sql(5432,
		"select count(*), current_setting('huge_pages'), current_setting('huge_pages_status') from kept"), "1|on|on")
	rig.Equal(t, "the pool, without the old cluster", g.pool(), check.Cluster("18/main").PagesNeeded)

	g.rollback()
	g.wantHuge("off")
	g.Run("! grep -r ^huge_pages /etc/postgresql /var/lib/postgresql/*/*/postgresql.auto.conf")
	rig.Equal(t, "the pool after the rollback", g.pool(), 0)
}
