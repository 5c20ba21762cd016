//go:build container

package guest

import (
	"cmp"
	"os"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// pgdgLikeUnit has the properties of the unit in PGDG's rpm. PGHUGE_PGDG_UNIT names a copy of theirs, to try in its place.
const pgdgLikeUnit = `[Unit]
After=network-online.target

[Service]
ExecStartPre=/usr/pgsql-17/bin/postgresql-17-check-db-dir ${PGDATA}
ExecStart=/usr/pgsql-17/bin/postgres -D ${PGDATA}
ExecReload=/bin/kill -HUP $MAINPID
Environment=PGDATA=/var/lib/pgsql/17/data/ PG_OOM_ADJUST_FILE=/proc/self/oom_score_adj PG_OOM_ADJUST_VALUE=0
User=postgres
Group=postgres
Type=notify
KillMode=mixed
KillSignal=SIGINT
OOMScoreAdjust=-1000
TimeoutStartSec=0
TimeoutStopSec=1h

[Install]
WantedBy=multi-user.target
`

func TestPGDGsLayoutWithAndWithoutARestartOnFailure(t *testing.T) {
	const unit, data = "postgresql-17", "/var/lib/pgsql/17/data"
	theirs, _ := os.ReadFile(os.Getenv("PGHUGE_PGDG_UNIT"))
	g := startContainer(t)
	g.Write("/usr/lib/systemd/system/"+unit+".service", cmp.Or(string(theirs), pgdgLikeUnit), 0o644)
	g.Run(`systemctl stop ` + mainUnit + `; rm -r /etc/postgresql/17
		mkdir /usr/pgsql-17; cp -a /usr/lib/postgresql/17/{bin,lib} /usr/pgsql-17
		printf '#!/bin/sh\ntest -f "$1/PG_VERSION"\n' | install /dev/stdin /usr/pgsql-17/bin/postgresql-17-check-db-dir
		install -d -o postgres -m 700 /var/lib/pgsql /var/lib/pgsql/17
		runuser -u postgres -- /usr/pgsql-17/bin/initdb --no-sync -c logging_collector=on -c port=5432 -D ` + data + `
		systemctl enable --now ` + unit)
	files := func() string { return g.files() + g.Run("md5sum "+data+"/*.conf") }
	wantRunning := func(hugePages string) {
		t.Helper()
		g.wantHuge(hugePages)
		rig.Equal(t, "the unit's process", g.Run("systemctl show -P MainPID "+unit), g.Run("head -n1 "+data+"/postmaster.pid"))
	}

	for _, restart := range []string{"Restart=no", "Restart=on-failure"} {
		t.Log(restart)
		g.dropIn(unit, restart+"\nExecStartPre=+/bin/sh -c 'echo 0 >/proc/sys/vm/nr_hugepages'")
		found := files()
		g.pghuge("apply --yes").Want(1, "undone").WantError("failed", "could not map anonymous shared memory")
		wantRunning("off")
		rig.Equal(t, "the files after the undo", files(), found)

		g.dropIn(unit, restart)
		found = files()
		need := g.apply().WantFinding("info", "in-base-backup").Cluster(unit).PagesNeeded
		wantRunning("on")
		rig.Equal(t, "the pool", g.pool(), need)
		g.pghuge("check").Want(0, "unchanged")

		g.sql(5432, "alter system set shared_buffers = '160MB'")
		g.Run("systemctl try-restart " + unit) // as the rpm does after an upgrade
		wantRunning("on")
		g.sql(5432, "alter system reset shared_buffers")
		g.pghuge("restart --yes").Want(0, "applied")
		rig.Equal(t, "the pool after both restarts", g.pool(), need)

		g.rollback()
		wantRunning("off")
		rig.Equal(t, "the files after the rollback", files(), found)
		rig.Equal(t, "the pool after the rollback", g.pool(), 0)
	}
}
