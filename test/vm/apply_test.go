//go:build vm

package vm

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestApplySurvivesARebootAndRollsBackToTheByte(t *testing.T) {
	g := start(t)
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

	g.Reboot()
	g.wantHuge("on")
	g.wantFiles(applied)
	rig.Equal(t, "the guard's result", g.Run("systemctl is-active pghuge-guard"), "active")
	rig.Equal(t, "the runs, with none for a hook that had nothing to do", len(g.pghuge("history").Runs), 1)

	g.rollback()
	g.wantFiles(files)
	g.wantHuge("off")
	rig.Equal(t, "the pool after the rollback", g.pool(), 0)
}

func TestAClusterThatFailsToStartIsUndoneBesideAHealthyOne(t *testing.T) {
	g := start(t)
	g.addCluster("other", 5433)
	// Something takes the pages between the hook and the start.
	g.dropIn(mainUnit, `ExecStartPre=+/bin/sh -c 'echo 0 >/proc/sys/vm/nr_hugepages'`)
	const otherStart = "systemctl show -p InvocationID postgresql@17-other"
	files, other := g.files(), g.Run(otherStart)

	g.pghuge("apply --yes --cluster 17/main").Want(1, "undone").
		WantError("failed", "FATAL: could not map anonymous shared memory")
	g.wantFiles(files)
	g.wantHuge("off")
	rig.Equal(t, "the pool", g.pool(), 0)
	rig.Equal(t, "the healthy cluster's start", g.Run(otherStart), other)
}

// pgdgUnit has the shape of the units in the PGDG and RHEL packages.
const pgdgUnit = `[Service]
Type=notify
User=postgres
Environment=PGDATA=/var/lib/pgsql/17/data
ExecStart=/usr/lib/postgresql/17/bin/postgres -D ${PGDATA} -p 5440 %s
KillMode=mixed
KillSignal=SIGINT
TimeoutSec=0
Restart=on-failure
[Install]
WantedBy=multi-user.target
`

func TestAPackagedUnitIsFoundRestartedAndRead(t *testing.T) {
	g := start(t)
	const unitFile = "/usr/lib/systemd/system/postgresql-17.service"
	g.Write(unitFile, fmt.Sprintf(pgdgUnit, ""), 0o644)
	g.Write("/etc/systemd/system/app.service",
		"[Unit]\nRequires=postgresql-17.service\n[Service]\nExecStart=/bin/sleep infinity\n", 0o644)
	g.Run(`install -d -o postgres /var/lib/pgsql/17
		runuser -u postgres -- /usr/lib/postgresql/17/bin/pg_basebackup -c fast --no-sync --no-manifest -D /var/lib/pgsql/17/data
		runuser -u postgres -- sh -c 'cd /var/lib/pgsql/17/data; touch postgresql.conf pg_ident.conf; echo "local all all peer" >pg_hba.conf'
		systemctl stop ` + mainUnit + `
		echo manual >/etc/postgresql/17/main/start.conf
		systemctl enable postgresql-17
		systemctl start app`)

	// An edit of the unit counts before anyone has reloaded it.
	g.Write(unitFile, fmt.Sprintf(pgdgUnit, "-c huge_pages=off"), 0o644)
	g.pghuge("apply --yes").WantRefusal("setting-overridden", unitFile)
	g.Write(unitFile, fmt.Sprintf(pgdgUnit, ""), 0o644)

	// This unit's server logs to the journal, and systemd keeps restarting it.
	g.dropIn("postgresql-17", `ExecStartPre=+/bin/sh -c 'echo 0 >/proc/sys/vm/nr_hugepages'`)
	g.pghuge("apply --yes").Want(1, "undone").WantError("failed", "could not map anonymous shared memory")
	rig.Equal(t, "huge_pages_status after the undo", g.sql(5440, "show huge_pages_status"), "off")
	// With this type the job is done long before the server is.
	g.dropIn("postgresql-17", "Type=simple")
	g.Run("systemctl start app")

	report := g.apply().WantFinding("info", "cluster-idle")
	rig.Equal(t, "the pool", g.pool(), report.Cluster("postgresql-17").PagesNeeded)
	rig.Equal(t, "huge_pages_status", g.sql(5440, "show huge_pages_status"), "on")
	g.rollback()
	rig.Equal(t, "huge_pages_status after the rollback", g.sql(5440, "show huge_pages_status"), "off")
	rig.Equal(t, "the unit that requires PostgreSQL", g.Run("systemctl is-active app"), "active")
}

func TestAServerStartedByHandEndsUpOutsideOurCgroup(t *testing.T) {
	g := start(t)
	const (
		byHand      = "runuser -u postgres -- pg_ctlcluster --skip-systemctl-redirect 17 main "
		cgroup      = "cat /proc/$(head -n1 /var/lib/postgresql/17/main/postmaster.pid)/cgroup"
		postmasters = "pgrep -cf '^/usr/lib/postgresql/17/bin/postgres'"
		// systemd ends whatever is left in this service's cgroup when pghuge exits.
		inService = "systemd-run --quiet --wait --pipe pghuge --json "
	)
	run := func(args string) rig.Report {
		result := g.Try(inService + args)
		return rig.ParseReport(t, result.Code, result.Stdout, result.Stderr).Want(0, "applied")
	}

	// With options of its own it keeps them, in a scope.
	g.Run("systemctl stop " + mainUnit + "; " + byHand + `start -o "-c work_mem=7MB" </dev/null`)
	g.pghuge("plan").WantFinding("warning", "started-by-hand", "scope")
	run("apply --yes")
	g.wantHuge("on")
	rig.Equal(t, "work_mem", g.sql(5432, "show work_mem"), "7MB")
	g.wantOutput(cgroup, "/system.slice/pghuge-postgres-")
	rig.Equal(t, "the postmasters", g.number(postmasters), 1)
	run("rollback --yes")
	g.wantHuge("off")

	// Without, its unit takes over.
	g.Run(byHand + "restart </dev/null")
	run("apply --yes").WantFinding("warning", "started-by-hand", mainUnit)
	g.wantHuge("on")
	g.wantOutput(cgroup, mainUnit+".service")
	rig.Equal(t, "the postmasters", g.number(postmasters), 1)
}

func TestAPowerCutInMidApplyLosesNothing(t *testing.T) {
	g := start(t)
	// This holds the restart between the stop and the start, in this boot only.
	g.dropIn(mainUnit, `ExecStartPre=+/bin/sh -c 'if [ -e /run/hold ]; then touch /run/held; sleep 600; fi'`)
	files := g.files()
	g.sql(5432, "create table kept as select generate_series(1, 1000) n")
	g.Run(`sync; touch /run/hold
		setsid pghuge apply --yes >/dev/null 2>&1 &
		timeout 200 sh -c 'until [ -e /run/held ]; do sleep 0.2; done'`)
	g.PowerCut()
	g.Boot()

	rig.Equal(t, "the committed rows", g.sql(5432, "select count(*) from kept"), "1000")
	g.wantHuge("on")
	rig.Equal(t, "the run", g.pghuge("history").Runs[0].Outcome, "interrupted")
	g.rollback()
	g.wantFiles(files)
	g.wantHuge("off")
	rig.Equal(t, "the pool", g.pool(), 0)
}
