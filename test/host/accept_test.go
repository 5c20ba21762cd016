package host

import (
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func TestASavedPlanAndAScheduleCarryTheWordForWhatTheyShowed(t *testing.T) {
	c := running(t)
	const saved, allowed = "/var/lib/plan.json", "/var/lib/postgresql/allowed"
	now := time.Now().UTC()
	// The window is open, and restart.before keeps the restart pending until the file is there.
	rig.Policy(t, "[restart]\nwindow = '"+now.Add(-time.Hour).Format("15:04-")+now.Add(time.Hour).Format("15:04 UTC")+
		"'\nbefore = ['test', '-e', '"+allowed+"']")
	const shownRules = "local all postgres reject\nlocal all all trust\n"
	c.SQL("create role dba superuser login")
	c.Write("pg_hba.conf", shownRules)
	c.Set("fsync = off")
	plan(t).WantFinding("warning", "not-accepted", "pg_hba.conf:1 rejects", "--accept pg_hba.conf")
	rig.Write(t, "/etc/pghuge/pghuge.toml", rig.Read(t, "/etc/pghuge/pghuge.toml")+"\n[postgres]\nuser = 'dba'\ndatabase = 'postgres'\n")
	connect(t, c, "select")

	plan(t, "--out", saved, "--accept", "FSYNC, pg_hba.conf").Want(0, "planned").WantHas("not-accepted", false)
	apply(t, saved, "--accept", "port").WantError("usage", "other flags")
	otherRules := func() {
		c.Write("pg_hba.conf", "local all all peer\n")
		rig.Sh(t, `touch -d 2001-01-01 "$1/pg_hba.conf"`, c.DataDir)
	}
	otherRules()
	apply(t, saved).Want(1, "refused").WantError("plan-stale", "pg_hba.conf")
	c.Write("pg_hba.conf", shownRules)
	apply(t, saved, "--accept", "fsync", "--detailed-exitcode").Want(3, "applied").
		WantFinding("warning", "restart-owed", "--accept fsync --accept pg_hba.conf")

	rig.Write(t, allowed, "")
	pid := c.PID()
	otherRules()
	rig.Pghuge(t, "scheduled").WantFinding("blocker", "restart-held", "pg_hba.conf")
	rig.Equal(t, "the postmaster", c.PID(), pid)
	c.Write("pg_hba.conf", shownRules)
	rig.Pghuge(t, "scheduled").WantSuccess()
	c.Role = "dba"
	c.Database = "postgres"
	c.WantHuge(true)
	rig.Equal(t, "fsync", c.SQL("show fsync"), "off")
	rig.Equal(t, "a word in the state", strings.Contains(rig.Read(t, "/var/lib/pghuge/state.json"), "fsync"), false)
}

func TestAnAcceptedChangeThatIsEditedDuringTheWaitIsNotActivated(t *testing.T) {
	c, _, finish := backingUp(t)
	pid := c.PID()
	rig.Policy(t, "[restart]\naccept = ['port']")
	c.Set("port = 5998")
	whenProgressSays(t, "waiting: a session has started a backup", func() {
		c.Set("port = 5999")
		finish()
	}, "restart").WantFinding("warning", "restart-owed", "port has changed since the plan was shown")
	rig.Equal(t, "the postmaster", c.PID(), pid)
}
