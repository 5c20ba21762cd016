//go:build container

package guest

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestApplySurvivesARebootAndRollsBackToTheByte(t *testing.T) {
	g := startContainer(t)
	g.noPolicy()
	files, pid := g.files(), g.pid()

	need := g.pghuge("plan --detailed-exitcode").Want(2, "planned").WantSteps("pool file file setting restart").
		Cluster("17/main").PagesNeeded
	g.wantFiles(files)
	g.Run("test ! -e /var/lib/pghuge && test ! -e /run/pghuge")
	rig.Equal(t, "the pool after a plan", g.pool(), 0)
	rig.Equal(t, "the postmaster after a plan", g.pid(), pid)

	g.apply()
	g.wantHuge("on")
	rig.Equal(t, "the pool", g.pool(), need)
	pid, applied := g.pid(), g.files()
	g.pghuge("apply --yes").Want(0, "unchanged").WantSteps("")
	rig.Equal(t, "the postmaster after a second apply", g.pid(), pid)

	g.container.Reboot()
	g.wantHuge("on")
	g.wantFiles(applied)
	rig.Equal(t, "the guard's result", g.Run("systemctl is-active pghuge-guard"), "active")
	rig.Equal(t, "the runs, with none for a hook that had nothing to do", len(g.pghuge("history").Runs), 1)

	g.rollback()
	g.wantFiles(files)
	g.wantHuge("off")
	rig.Equal(t, "the pool after the rollback", g.pool(), 0)
}

func TestAnImageWithOnlyTheServiceEnabledBootsOntoHugePages(t *testing.T) {
	g := startContainer(t)
	rig.Equal(t, "systemd-analyze verify",
		g.Run("systemd-analyze verify --man=no /usr/lib/systemd/system/pghuge* 2>&1"), "")
	g.Run("systemctl disable --no-reload pghuge-guard; systemctl enable --no-reload pghuge; : " +
		">/var/log/postgresql/postgresql-17-main.log")
	g.container.Reboot()
	g.wantHuge("on")
	rig.Equal(t, "the starts", g.number("grep -c 'starting PostgreSQL' /var/log/postgresql/postgresql-17-main.log"), 1)

	g.rollback()
	g.Run("systemctl start pghuge")
	rig.Equal(t, "the pool, after boot has met a rolled-back cluster", g.pool(), 0)
}

func TestAnApplyFromBootcmdEndsAndTheFirstStartIsOnHugePages(t *testing.T) {
	g := startContainer(t)
	g.Run(": >/var/log/postgresql/postgresql-17-main.log")
	g.firstBoot("prebuilt-image.yaml")
	rig.Equal(t, "the starts", g.number("grep -c 'starting PostgreSQL' /var/log/postgresql/postgresql-17-main.log"), 1)
}
