//go:build vm

package guest

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheRoleRebootsOnlyWhenAllowed(t *testing.T) {
	g := startVM(t)
	g.noPolicy()
	c := g.controller(g.vm.SSH(), "")
	const playbook = "pghuge.postgresql.rolling"
	boot := func() string { return g.Run("cat /proc/sys/kernel/random/boot_id") }
	first := boot()

	c.Play(playbook, "-e", "pghuge_at_boot=true").WantChanged(1).WantText("[WARNING]", "reboot")
	rig.Equal(t, "the boot", boot(), first)

	c.Play(playbook, "-e", "pghuge_at_boot=true pghuge_reboot=true").WantChanged(1)
	g.vm.AwaitReboot()
	g.wantHuge("on")
}

func TestCloudInitBringsANewHostOntoHugePages(t *testing.T) {
	g := bareVM(t)
	// The operator's repository is a directory here. PostgreSQL is installed already.
	g.Copy(buildDeb(t, "1.0.0"), "/srv/apt/pghuge.deb")
	g.Run(`cd /srv/apt
		{ dpkg-deb --field pghuge.deb; echo "Filename: ./pghuge.deb"; echo "Size: $(stat -c %s pghuge.deb)"; echo "SHA256: $(sha256sum pghuge.deb | cut -c-64)"; } >Packages
		echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list`)
	g.firstBoot("new-host.yaml")
	rig.Equal(t, "shared_buffers", g.sql(5432, "show shared_buffers"), "512MB")
}
