package host

import (
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheCronLineRestartsInTheWindowAndOnlyAsApproved(t *testing.T) {
	c := running(t)
	// The window is open, and restart.before keeps the restart owed until the file is there.
	const allowed = "/var/lib/postgresql/allowed"
	now := time.Now().UTC()
	window := now.Add(-time.Hour).Format("15:04-") + now.Add(time.Hour).Format("15:04 UTC")
	rig.Write(t, "/var/lib/window.toml", "[restart]\nwindow = '"+window+"'\nbefore = ['test', '-e', '"+allowed+"']\n")
	var line string
	for _, f := range apply(t, "--policy", "/var/lib/window.toml", "--detailed-exitcode").Want(3, "applied").Findings {
		if _, command, found := strings.Cut(f.Fix, " * * * * "); found {
			line = command
		}
	}
	cron := func() string {
		return rig.Sh(t, `env -i PATH=/usr/bin:/bin sh -c "$1" &>/dev/null && echo 0 || echo $?`, line)
	}
	rig.Write(t, allowed, "")

	approved := rig.Read(t, c.Config)
	rig.Write(t, c.Config, approved+"max_files_per_process = 900\n")
	rig.Equal(t, "the exit code after an edit", cron(), "1")
	c.WantHuge(false)
	rig.Pghuge(t, "check").WantFinding("warning", "restart-held", "max_files_per_process")

	rig.Write(t, c.Config, approved)
	hba := c.Write("pg_hba.conf", "local all stranger reject\nlocal all all trust\n")
	rig.Equal(t, "the exit code after an edit of pg_hba.conf", cron(), "1")
	rig.Pghuge(t, "check").WantFinding("warning", "restart-held", hba)
	plan(t, "--window", "any").WantFinding("warning", "pending-settings", "an edit of "+hba)

	rig.Write(t, c.Config, approved+"work_mem = 5MB\n")
	c.SQL("select pg_reload_conf()")
	rig.Await(t, "it has reloaded", func() bool { return c.SQL("show work_mem") == "5MB" })
	rig.Equal(t, "the exit code after a reload", cron(), "0")
	c.WantHuge(true)
	rig.Pghuge(t, "check").WantHas("restart-held", false).WantHas("restart-owed", false)
}

func TestAPlainApplyKeepsTheWindowOfAScheduledRestart(t *testing.T) {
	c := running(t)
	pid, now := c.PID(), time.Now().UTC()
	window := now.Add(2*time.Hour).Format("15:04-") + now.Add(3*time.Hour).Format("15:04 UTC")
	apply(t, "--window", window).Want(0, "applied")
	apply(t, "--detailed-exitcode").Want(3, "unchanged").WantFinding("warning", "restart-owed", window, "It is due")
	rig.Equal(t, "the postmaster", c.PID(), pid)
	apply(t, "--window", "any", "--detailed-exitcode").Want(0, "applied")
	c.WantHuge(true)
}
