//go:build container

package guest

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestAClusterThatFailsToStartIsUndoneBesideAHealthyOne(t *testing.T) {
	g := startContainer(t)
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

// packagedUnit runs the postmaster itself, with options.
const packagedUnit = `[Service]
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
	g := startContainer(t)
	const unitFile = "/usr/lib/systemd/system/postgresql-17.service"
	g.Write(unitFile, fmt.Sprintf(packagedUnit, ""), 0o644)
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
	g.Write(unitFile, fmt.Sprintf(packagedUnit, "-c huge_pages=off"), 0o644)
	g.pghuge("apply --yes").WantRefusal("setting-overridden", unitFile)
	g.Write(unitFile, fmt.Sprintf(packagedUnit, ""), 0o644)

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
	g := startContainer(t)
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
	rig.Equal(t, "the scope's OOMPolicy", g.Run("systemctl show -P OOMPolicy 'pghuge-postgres-*.scope'"), "continue")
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

func TestThePoolFollowsTheSettingsThroughPlainRestarts(t *testing.T) {
	g := startContainer(t)
	g.addCluster("other", 5433)
	files := g.files()
	g.apply()
	first := g.pool()

	// Both grow, and start at the same moment.
	g.Run(`for name in main other; do echo "shared_buffers = 256MB" >/etc/postgresql/17/$name/conf.d/size.conf; done
		systemctl restart postgresql@17-main postgresql@17-other`)
	g.wantHuge("on")
	rig.Equal(t, "the other's huge_pages_status", g.sql(5433, "show huge_pages_status"), "on")
	status := g.pghuge("status")
	need := status.Cluster("17/main").PagesNeeded + status.Cluster("17/other").PagesNeeded
	rig.Equal(t, "the pool", g.pool(), need)
	g.wantOutput("cat /etc/sysctl.d/zz-pghuge.conf", fmt.Sprintf("vm.nr_hugepages = %d", need))
	g.wantOutput("journalctl -t pghuge", "grow the 2MB pool")

	g.Run("rm /etc/postgresql/17/*/conf.d/size.conf; systemctl restart postgresql@17-main postgresql@17-other")
	rig.Equal(t, "the pool after both have shrunk", g.pool(), first)

	g.set("huge_pages = off")
	g.restart()
	g.wantHuge("off")
	g.Run("rm /etc/postgresql/17/main/conf.d/test.conf")
	g.restart()
	g.wantHuge("on")

	g.Run("mv /usr/bin/pghuge /usr/bin/gone")
	g.restart()
	g.wantHuge("on")
	g.Run("mv /usr/bin/gone /usr/bin/pghuge")

	// One rollback takes the apply and all the refits.
	g.rollback()
	g.wantFiles(files)
	rig.Equal(t, "the pool after the rollback", g.pool(), 0)
}
