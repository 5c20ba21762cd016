package container

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

func TestAContainerIsNamedAsItsEngineNamesIt(t *testing.T) {
	known, other := strings.Repeat("a1", 32), strings.Repeat("b2", 32)
	root := safefile.Root{Dir: t.TempDir()}
	rig.Write(t, root.Path("/var/lib/containers/storage/overlay-containers/containers.json"), `[{"id":"`+known+`","names":["shop"]}]`)
	rig.Write(t, root.Path("/var/lib/docker/containers/"+known+"/config.v2.json"), `{"Name":"/billing"}`)
	for group, want := range map[string]string{
		"/machine.slice/libpod-" + known + ".scope/container":    "podman container shop",
		"/user.slice/user-1000.slice/libpod-" + other + ".scope": "podman container b2b2b2b2b2b2",
		"/system.slice/docker-" + known + ".scope":               "Docker container billing",
		"/docker/" + other: "Docker container b2b2b2b2b2b2",
		"/kubepods.slice/kubepods-pod1.slice/docker-" + known + ".scope": "pod db-0",
		"/lxc.payload.web/system.slice/postgresql.service":               "container web",
		"/machine.slice/systemd-nspawn@db.service/payload/pg.service":    "container db",
		"/": "the container of process 7",
	} {
		p := cluster.Postmaster{PID: 7, Env: []string{"HOSTNAME=db-0"}}
		rig.Equal(t, "the name for "+group, name(root, p, kernel.Cgroups{"": group}), want)
	}
}
