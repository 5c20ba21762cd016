//go:build vm || container

package guest

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/packaging"
	"github.com/pghuge/pghuge/test/rig"
)

// buildDeb builds this checkout as a version.
func buildDeb(t *testing.T, version string) string {
	t.Helper()
	dir := t.TempDir()
	rig.Must(t, packaging.Build(dir, "VERSION="+version, "ARCHES=amd64", "FORMATS=deb"))
	return filepath.Join(dir, "pghuge_"+version+"_amd64.deb")
}

func (g guest) enabledUnits() string {
	return g.Run(`find /etc/systemd/system -type l -name 'pghuge*' -printf '%f\n' | sort | xargs`)
}

// controller reaches the guest over ssh, and keeps one connection for all its plays.
func (g guest) controller(ssh lab.Endpoint, deb string) *packaging.Controller {
	return packaging.NewController(g.t, fmt.Sprintf(`[postgresql]
db ansible_host=%s ansible_port=%d ansible_user=root ansible_ssh_private_key_file=%s pghuge_package=%s
[postgresql:vars]
ansible_ssh_args=-F /dev/null -o ControlMaster=auto -o ControlPersist=60s -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error
`, ssh.Host, ssh.Port, ssh.KeyPath, deb))
}

// firstBoot boots with cloud-init, whose only source is NoCloud with the shipped user data: a disk in a VM, else a directory.
func (g guest) firstBoot(userData string) {
	g.t.Helper()
	// Left to itself, cloud-init would point apt at Debian's mirrors.
	g.Write("/etc/cloud/cloud.cfg.d/99-test.cfg", "apt: {preserve_sources_list: true}\n", 0o644)
	g.Run("rm /etc/cloud/cloud-init.disabled")
	seed := map[string]string{
		"user-data": rig.Read(g.t, rig.Repo()+"/packaging/cloud-init/"+userData), "meta-data": "instance-id: first\n",
	}
	if g.vm != nil {
		g.vm.Reboot(lab.Seed(seed))
	} else {
		for name, content := range seed {
			g.Write("/var/lib/cloud/seed/nocloud/"+name, content, 0o644)
		}
		g.container.Reboot()
	}
	g.Run("cat /var/log/cloud-init-output.log")
	g.wantOutput("tr -d '[:space:]' </run/cloud-init/result.json", `"errors":[]`)
	g.wantHuge("on")
}
