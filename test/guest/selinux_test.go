//go:build vm && platforms

package guest

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/rig"
)

// denials lists what SELinux has refused pghuge, PostgreSQL and systemd-sysctl in this boot.
const denials = `journalctl --sync; journalctl -b -o cat _TRANSPORT=audit | grep -E '^(USER_)?AVC.*denied|^SELINUX_ERR' |
	grep -E 'pghuge|postgres|sysctl|initrc' || true`

// labels lists the files of others that pghuge edits, or writes beside.
const labels = "ls -dZ /etc/sysctl.d /etc/sysctl.d/10-old.conf /etc/postgresql/17/main/* /var/lib/postgresql/17/main"

// wantConfined asserts that the server runs on huge pages in its own domain, and that nothing was denied or mislabelled.
func (g guest) wantConfined() {
	g.t.Helper()
	g.wantHuge("on")
	g.wantOutput("getenforce", "Enforcing")
	g.wantOutput("ps -o label= -p $(head -n1 /var/lib/postgresql/17/main/postmaster.pid)", ":postgresql_t:")
	rig.Equal(g.t, "the denials", g.Run(denials), "")
	rig.Equal(g.t, "the files that restorecon would correct",
		g.Run("restorecon -Rnv /etc/{postgresql,sysctl.d,systemd/system} /var/{lib,log}/postgresql /var/lib/pghuge"), "")
}

// rpm proves that a transaction changes nothing of the host's, and that the server comes back from a restart after it.
func (g guest) rpm(args, hugePages string) (stderr string) {
	g.t.Helper()
	before := g.Run(keptByPackages)
	// Debian's policy has no domain for rpm's scripts, so the plugin that enters it would fail every one of them.
	result := g.Try("rpm --undefine __transaction_selinux " + args)
	rig.Equal(g.t, "rpm's exit code", result.Code, 0)
	rig.Equal(g.t, "the host after rpm "+args, g.Run(keptByPackages), before)
	g.restart()
	g.wantHuge(hugePages)
	return result.Stderr
}

func TestPlatformSELinuxEnforcingWithTheRPM(t *testing.T) {
	g := startPlatform(t, "amd64", "rpm", []string{"1.0.0", "1.0.1"}, lab.SELinux())
	// Neither label is the one that a new file would get.
	g.Run(`echo 'vm.nr_hugepages = 1' >/etc/sysctl.d/10-old.conf
		chcon -u staff_u /etc/sysctl.d/10-old.conf ` + mainConfig)
	rig.Equal(t, "the installation's warnings", g.rpm("--install /root/1.0.0.rpm", "off"), "")
	rig.Equal(t, "the enabled units", g.enabledUnits(), "pghuge-guard.service")
	files, labelled := g.files(), g.Run(labels)

	first := g.apply().Cluster("17/main").PagesNeeded
	g.wantConfined()
	rig.Equal(t, "the labels after the apply", g.Run(labels), labelled)

	// The hook's own postgres is confined too, and must still measure.
	g.set("shared_buffers = 256MB")
	g.restart()
	g.wantConfined()
	rig.Equal(t, "the hook has grown the pool", g.pool() > first, true)

	rig.Equal(t, "the upgrade's warnings", g.rpm("--upgrade /root/1.0.1.rpm", "on"), "")
	g.wantOutput("pghuge --version", "1.0.1 (commit ")
	rig.Equal(t, "the enabled units after the upgrade", g.enabledUnits(), "pghuge-guard.service")
	g.Run("rpm --verify pghuge")

	warning := g.rpm("--erase pghuge", "on")
	rig.Equal(t, "removal warns", strings.Contains(warning, "the resize protection is gone"), true)
	rig.Equal(t, "the enabled units after the removal", g.enabledUnits(), "")
	rig.Equal(t, "the files after the removal", g.Run("find /usr -name '*pghuge*'"), "")

	// The way out that the warning names.
	g.Run("rpm --undefine __transaction_selinux --install /root/1.0.1.rpm; rm /etc/postgresql/17/main/conf.d/test.conf")
	g.rollback("--all")
	g.wantHuge("off")
	g.wantFiles(files)
	rig.Equal(t, "the labels after the rollback", g.Run(labels), labelled)
	rig.Equal(t, "the denials", g.Run(denials), "")

	// What a unit creates is labelled differently from what a login does. It adopts no rolled-back cluster.
	g.policy("[pool]\non_shortfall = \"degrade\"\n")
	g.set("shared_buffers = 900MB")
	g.Run("rm -r /var/lib/pghuge; systemctl stop " + mainUnit + "; systemctl start pghuge.service")
	need := g.pool()
	g.vm.Reboot()
	g.wantConfined()
	rig.Equal(t, "the pool that systemd-sysctl reserved", g.poolAfterSysctl(), need)
	g.pghuge("check").Want(0, "unchanged")
}

func TestPlatformSELinuxLetsTheGuardOverrideTheCount(t *testing.T) {
	g := startPlatform(t, "amd64", "rpm", []string{"1.0.0"}, lab.SELinux())
	g.Write("/etc/sysctl.d/zz-pghuge.conf",
		"# pghuge-guard: with less than 4GB of RAM, reserve 3 instead\nvm.nr_hugepages = 50\n", 0o644)
	g.Run("rpm --undefine __transaction_selinux --install /root/1.0.0.rpm")
	g.vm.Reboot()
	rig.Equal(t, "the pool that systemd-sysctl reserved under the guard", g.poolAfterSysctl(), 3)
	rig.Equal(t, "the denials", g.Run(denials), "")

	// With the label that it would get by itself the guard's file is refused, and these tests see such denials.
	g.Try("chcon -t initrc_runtime_t /run/sysctl.d/*; systemctl restart systemd-sysctl")
	g.wantOutput(denials, "sysctl")
}
