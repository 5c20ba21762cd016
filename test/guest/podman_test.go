//go:build vm

package guest

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

func TestPodmansContainerIsDiagnosedFromTheHost(t *testing.T) {
	debs := lab.Debs(t, "podman", "crun")
	g := startVM(t)
	g.CopyTree(debs, "/srv/debs")
	g.Run(`for deb in /srv/debs/*.deb; do dpkg-deb --fsys-tarfile $deb | tar -xC / --keep-directory-symlink; done; ldconfig
		install -d -o postgres /srv/data
		runuser -u postgres -- /usr/lib/postgresql/17/bin/pg_basebackup -c fast --no-sync --no-manifest -D /srv/data
		runuser -u postgres -- sh -c 'cd /srv/data; chmod 700 .; touch postgresql.conf pg_ident.conf; echo "local all all trust" >pg_hba.conf'
		systemctl stop ` + mainUnit + `; rm -r /etc/postgresql/17/main
		mkdir -p /srv/image/{usr,etc}; cp -P /bin /lib /lib64 /srv/image; cp /etc/{passwd,group} /srv/image/etc
		tar -cC /srv/image . | podman import - empty
		echo 100 >/proc/sys/vm/nr_hugepages`)
	run := func(options string) rig.ContainerReport {
		g.Run(`podman run --replace --detach --name shop --network none --user postgres -v /usr:/usr:ro -v /srv/data:/data ` + options +
			` empty /usr/lib/postgresql/17/bin/postgres -D /data -k /data`)
		g.await("/usr/lib/postgresql/17/bin/pg_isready -qh /srv/data")
		return g.pghuge("status").Containers[0]
	}
	const short = 128 << 20

	t.Log("a limit of shared_buffers alone is a few pages short")
	server := run(fmt.Sprintf("--cgroup-conf hugetlb.2MB.max=%d --cgroup-conf hugetlb.2MB.rsvd.max=%[1]d", short))
	rig.Equal(t, "its name", server.Name, "podman container shop")
	rig.Equal(t, "its page size", server.PageSizeActual, 4096)
	fix := g.pghuge("check").Want(1, "unchanged").WantHas("container-bus-error", false).
		WantFinding("warning", "container-fallback", "try has fallen back", "rsvd.max allows 128 MiB").Warning("container-fallback")

	t.Log("the limit in the fix is enough")
	rig.Equal(t, "being on huge pages", run(fix.Says("in podman `*`")[0]).OnHugePages, true)
	g.pghuge("check").WantHas("container-fallback", false).WantHas("container-bus-error", false)

	t.Log("a limit on faults alone ends as it is foretold")
	rig.Equal(t, "being on huge pages", run(fmt.Sprint("--cgroup-conf hugetlb.2MB.max=", short/2)).OnHugePages, true)
	g.pghuge("check").Want(1, "unchanged").WantFinding("warning", "container-bus-error", "once it has touched")
	g.Run(`! /usr/lib/postgresql/17/bin/psql -h /srv/data -U postgres -c "create table t (a text) with (fillfactor = 10)" \
		-c "insert into t select repeat('x', 500) from generate_series(1, 15000)"`)
	g.await(`podman logs shop 2>&1 | grep -q "Bus error"`)
}
