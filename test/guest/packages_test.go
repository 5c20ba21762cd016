//go:build container

package guest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/packaging"
	"github.com/pghuge/pghuge/test/rig"
)

// keptByPackages describes what no installation, upgrade or removal may change.
const keptByPackages = `cat /proc/sys/vm/nr_hugepages /var/lib/postgresql/17/main/postmaster.pid
	find /etc/pghuge /var/lib/pghuge /etc/sysctl.d /etc/postgresql -type f -exec md5sum {} + 2>/dev/null | sort || true`

func TestPostgreSQLRestartsAfterInstallUpgradeRemovalAndPurge(t *testing.T) {
	debs := []string{buildDeb(t, "1.0.0"), buildDeb(t, "1.0.1")}
	g := bareContainer(t)
	g.Copy(debs[0], "/tmp/old.deb")
	g.Copy(debs[1], "/tmp/new.deb")
	// dpkg proves that a step changes nothing of the host's, and that the server comes back from a restart after it.
	dpkg := func(args, hugePages string) (stderr string) {
		t.Helper()
		before := g.Run(keptByPackages)
		result := g.Try("dpkg " + args)
		rig.Equal(t, "dpkg's exit code", result.Code, 0)
		rig.Equal(t, "the host after dpkg "+args, g.Run(keptByPackages), before)
		g.restart()
		g.wantHuge(hugePages)
		return result.Stderr
	}

	dpkg("--install /tmp/old.deb", "off")
	rig.Equal(t, "the enabled units", g.enabledUnits(), "pghuge-guard.service")
	rig.Equal(t, "the active units", g.Run("systemctl list-units --no-legend 'pghuge*'"), "")
	g.policy("[pool]\nheadroom = \"8MB\"\n")
	g.apply()

	g.Run("systemctl enable --no-reload pghuge.service pghuge-check.timer; systemctl start pghuge-check.timer")
	rig.Equal(t, "the upgrade's warnings", dpkg("--install /tmp/new.deb", "on"), "")
	g.wantOutput("pghuge --version", "1.0.1 (commit ")
	rig.Equal(t, "the enabled units", g.enabledUnits(), "pghuge-check.timer pghuge-guard.service pghuge.service")

	// The refit timer's service logs a change, and otherwise nothing.
	const refit = "systemctl start pghuge.service; journalctl --sync; journalctl -q -o cat -u pghuge.service"
	rig.Equal(t, "the log of a refit with nothing to do", g.Run(refit), "")
	g.wantOutput(fmt.Sprintf("echo %d >/proc/sys/vm/nr_hugepages; %s", g.pool()+1, refit), "1. shrink the 2MB pool")

	// On Proxmox the check mounts the boot partitions in this way.
	g.dropIn("pghuge-check", "ExecStartPre=/usr/bin/unshare --mount mount -t tmpfs test /mnt")
	const metrics = "/var/lib/prometheus/node-exporter"
	g.wantOutput("mkdir -p "+metrics+"; systemctl start pghuge-check.service; ls "+metrics, "pghuge.prom")

	rig.Equal(t, "removal warns", strings.Contains(dpkg("--remove pghuge", "on"), "the resize protection is gone"), true)
	rig.Equal(t, "the running timers", g.Run("systemctl list-units --no-legend --state=active 'pghuge*.timer'"), "")
	rig.Equal(t, "the metrics", g.Run("ls "+metrics), "")

	dpkg("--purge pghuge", "on")
	rig.Equal(t, "the enabled units", g.enabledUnits(), "")
	// What a boot would do for the pool.
	g.Run("systemctl stop " + mainUnit +
		"; echo 0 >/proc/sys/vm/nr_hugepages; systemctl restart systemd-sysctl; systemctl start " + mainUnit)
	g.wantHuge("on")

	// The way out that the warning names.
	g.Run("dpkg --install /tmp/new.deb")
	g.rollback("--all")
	rig.Equal(t, "the pool", g.pool(), 0)

	// The guest has no rpm, but it has the systemd that the rpm's scripts drive.
	g.CopyTree(rig.Repo()+"/packaging/rpm", "/tmp/rpm")
	g.Run("sh /tmp/rpm/preun.sh 1")
	rig.Equal(t, "the enabled units in an rpm upgrade", g.enabledUnits(), "pghuge-guard.service")
	rig.Equal(t, "the warnings of an rpm removal", g.Run("sh /tmp/rpm/preun.sh 0; sh /tmp/rpm/postun.sh 0 2>&1"), "")
	rig.Equal(t, "the enabled units after an rpm removal", g.enabledUnits(), "")
	g.Run("sh /tmp/rpm/post.sh 1")
	rig.Equal(t, "the enabled units after an rpm install", g.enabledUnits(), "pghuge-guard.service")
}

func TestAnsiblePlansAppliesSettlesAndRestores(t *testing.T) {
	deb := buildDeb(t, "1.0.0")
	g := bareContainer(t)
	c := g.controller(g.container.SSH(), deb)
	const playbook, policy = "pghuge.postgresql.rolling", `--extra-vars={"pghuge_policy": {"pool": {"headroom": "20MB"}}}`
	// planOf is the numbered steps and their diffs.
	planOf := func(out packaging.Output) string {
		_, plan, _ := strings.Cut(out.Text, "\n1. ")
		plan, _, _ = strings.Cut(plan, "\nchanged: ")
		plan, _, _ = strings.Cut(plan, "[WARNING]")
		return strings.TrimSpace(plan)
	}
	const ours = "find /etc /usr/bin /var/cache /var/lib /root/.ansible/tmp -maxdepth 2 -name '*pghuge*' 2>/dev/null " +
		"|| true"
	files, pid := g.files(), g.pid()

	c.Play("pghuge.postgresql.survey").WantChanged(0).
		WantText("db 17/main "+g.Run("uname -r"), "low risk on 4kB, needs ", "1 host, 1 cluster: 0 critical")
	g.wantFiles(files)
	rig.Equal(t, "what the survey left", g.Run(ours+"; find /run /tmp -maxdepth 1 -name '*pghuge*'"), "")

	checked := c.Play(playbook, policy, "--check", "--diff").WantChanged(2).
		WantText(`+headroom = "20MB"`, "grow the 2MB pool", "+huge_pages = on", "+ExecStartPre=-+/usr/bin/pghuge boot")
	g.wantFiles(files)
	rig.Equal(t, "what check mode left", g.Run(ours), "")
	rig.Equal(t, "the pool", g.pool(), 0)
	rig.Equal(t, "the postmaster", g.pid(), pid)

	applied := c.Play(playbook, policy, "--diff").WantChanged(3)
	rig.Equal(t, "the steps that ran", planOf(applied), planOf(checked))
	g.wantHuge("on")
	rig.Equal(t, "the pool", g.pool(), g.pghuge("status").Cluster("17/main").PagesNeeded+10)

	pid = g.pid()
	c.Play(playbook, policy, "-e", "pghuge_reboot=true").WantChanged(0)
	rig.Equal(t, "the postmaster", g.pid(), pid)

	c.Play(playbook, "-e", "pghuge_state=absent").WantChanged(1)
	g.wantHuge("off")
	rig.Equal(t, "the pool", g.pool(), 0)
	g.Run("systemctl disable --no-reload pghuge-guard")
	g.wantFiles(files)

	// A play whose own template owns the configuration settles too.
	rig.Write(t, c.Dir+"/postgresql.conf.j2", g.Read(mainConfig)+"huge_pages = {{ 'on' }}\n")
	rig.Write(t, c.Dir+"/play.yml", `
- hosts: postgresql
  gather_facts: false
  tasks:
    - template: {src: postgresql.conf.j2, dest: `+mainConfig+`}
    - pghuge.postgresql.pghuge:
        policy: {postgres: {edit_config: false}}
`)
	c.Play("play.yml").WantChanged(2)
	g.wantHuge("on")
	pid = g.pid()
	c.Play("play.yml").WantChanged(0)
	rig.Equal(t, "the postmaster", g.pid(), pid)
}
