package host

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestASavedPlanGoesStaleOnlyOnWhatItWouldDoDifferently(t *testing.T) {
	c := running(t)
	const saved = "/var/lib/plan.json"
	plan(t, "--out", saved).Want(0, "planned")
	original := rig.Read(t, c.Config)
	reload := func(config, workMem string) {
		rig.Write(t, c.Config, config)
		c.SQL("select pg_reload_conf()")
		rig.Await(t, "it has reloaded", func() bool { return c.SQL("show work_mem") == workMem })
	}

	reload(original+"work_mem = 5MB\nmax_files_per_process = 900\n", "5MB")
	report := apply(t, saved).Want(1, "refused").WantError("plan-stale", "restart", "max_files_per_process")
	rig.Equal(t, "blaming the reloaded setting", strings.Contains(report.Error.Message, "work_mem"), false)
	reload(original+"shared_buffers = 32MB\n", "4MB")
	apply(t, saved).Want(1, "refused").WantError("plan-stale", "pool", "shared_buffers")

	reload(original+"work_mem = 7MB\n", "7MB")
	names := c.Write("admins", "postgres\n")
	hba := c.Write("pg_hba.conf", "local all @admins trust\n")
	apply(t, saved).Want(1, "refused").WantError("plan-stale", "restart", hba, names)

	// Stale or not, it can be read.
	plan(t, saved).Want(0, "planned").WantSteps("pool file setting restart")
	_, text, _ := rig.Text(t, "plan", saved)
	rig.Equal(t, "the diff in the review", strings.Contains(text, "+huge_pages = on"), true)

	reload("# a new first line\nwork_mem = 6MB\n"+original, "6MB")
	apply(t, saved).Want(0, "applied")
	c.WantHuge(true)
}

func TestThePlanSaysWhatWasCheckedAndWhatCouldNotBe(t *testing.T) {
	c := running(t)
	_, text, _ := rig.Text(t, "plan")
	rig.Equal(t, "the checks with a login", strings.Contains(text, " checked: that it would start again") &&
		!strings.Contains(text, "not checked"), true)
	c.Write("pg_hba.conf", "local all all reject\n")
	rig.Must(t, c.Run("pg_ctl", "reload"))
	rig.Await(t, "logins are refused", func() bool { return c.Run("psql", "-c", "select") != nil })
	_, text, _ = rig.Text(t, "plan")
	rig.Equal(t, "the checks without one", strings.Contains(text, "not checked: ") &&
		strings.Contains(text, "no SQL login"), true)
}
