package host

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// testdata/format-1 is what the first release left after an apply, a rollback, an
// apply with --no-restart and the apply that finished it. Its files must never change.
func TestTheFirstFormatStillRollsBack(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "huge_pages = try")
	c.Move("/var/lib/postgresql/fixture")
	original := rig.Read(t, c.Config)
	rig.Write(t, c.Config, strings.Replace(original, "\nhuge_pages = try", "\nhuge_pages = on", 1))
	fixture, err := filepath.Abs("testdata/format-1")
	rig.Must(t, err)
	rig.Sh(t, `cp -r "$1/state" /var/lib/pghuge; install -D -m 644 -t /etc/pghuge "$1/pghuge.toml"; install -m 644 "$1/zz-pghuge.conf" /etc/sysctl.d`, fixture)
	rig.SetPool(t, 30)
	c.Start().WantHuge(true)

	rig.Equal(t, "the runs", len(rig.Pghuge(t, "history").Runs), 4)
	rig.Equal(t, "the cluster's name in the policy", rollback(t).Want(0, "applied").Cluster(c.DataDir).Name, "fixture")
	c.WantHuge(false)
	rig.Equal(t, "postgresql.conf", rig.Read(t, c.Config), original)
	rig.Equal(t, "the sysctl files", rig.Sh(t, "ls /etc/sysctl.d"), "")
	rig.Equal(t, "the pool", rig.Pool(t), 0)
	rollback(t).Want(0, "unchanged")
}

// testdata/debts-1.json has a debt of each kind, in that file's first format. It must never change.
func TestDebtsOfTheFirstFormatArePaid(t *testing.T) {
	c := running(t)
	rig.Sh(t, `install -d -m 700 /var/lib/pghuge; install -m 600 "$1/test/host/testdata/debts-1.json" /var/lib/pghuge/debts.json`,
		rig.Repo())
	wantCheck(t, 2).WantFinding("blocker", "clients-paused", "restart.after").WantFinding("blocker", "failover-paused").
		Fix("failover-paused").Says("`pghuge rollback` does that first")
	wantWayOut(t, rollback(t).Want(0, "unchanged"), c)
	rig.Equal(t, "what restart.after wrote", rig.Read(t, "/var/lib/postgresql/after"), "fixture false\n")
	rig.Sh(t, "test ! -e /var/lib/pghuge/debts.json")
}
