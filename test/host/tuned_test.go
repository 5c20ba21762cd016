package host

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

const tunedProfile = "/etc/tuned/db/tuned.conf"

// bootWithTuned sets the pool as systemd-sysctl would, and has the real tuned apply its profile once.
// The sandbox has no other sysctl file, and the profile sets nothing but the count.
func bootWithTuned(t *testing.T, persisted int) (pages int) {
	rig.SetPool(t, persisted)
	rig.Sh(t, `mkdir -p /run/tuned /var/log/tuned
		PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$1/lib/python3/dist-packages /usr/bin/python3 "$1/sbin/tuned"`,
		rig.Tools()+"/tuned")
	// Unlike the count in /sys, this one leaves out the pages that a server keeps as surplus ones.
	pages, err := strconv.Atoi(rig.Sh(t, "cat /proc/sys/vm/nr_hugepages"))
	rig.Must(t, err)
	return pages
}

func TestPghugeAndRealTunedAgreeOnWhoSetsThePoolLast(t *testing.T) {
	if _, err := os.Stat(rig.Tools() + "/tuned/sbin/tuned"); err != nil {
		rig.Lacks(t, "tuned, which `scripts/setup.sh tuned` unpacks")
	}
	c := running(t)
	rig.Policy(t, noneOnDemand)
	apply(t).WantSuccess()
	need := rig.Pool(t)
	const enabled = "/etc/systemd/system/multi-user.target.wants/tuned.service"
	t.Cleanup(func() { rig.Sh(t, `rm -rf /etc/tuned /run/tuned "$1"`, enabled) })
	rig.Write(t, enabled, "")
	rig.Write(t, "/etc/tuned/active_profile", "db\n")
	rig.Write(t, "/etc/tuned/profile_mode", "manual\n")
	// tuned 2.23 moved the profiles.
	rig.Sh(t, "ln -s . /etc/tuned/profiles")
	const (
		sysctl = "[sysctl]\nvm.nr_hugepages = 3\n"
		sysfs  = "[sysfs]\n/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages = 3\n"
	)
	rig.Write(t, "/etc/tuned/base/tuned.conf", sysctl)
	configure := func(reapply int, profile string) {
		rig.Write(t, "/etc/tuned/tuned-main.conf",
			fmt.Sprintf("daemon = 0\ndynamic_tuning = 0\nreapply_sysctl = %d\n", reapply))
		rig.Write(t, tunedProfile, profile)
	}

	for _, test := range []struct {
		reapply   int
		profile   string
		tunedWins bool
	}{
		{1, sysctl, false},
		{0, sysctl, true},
		{0, "[variables]\nn = 3 # few\n[mine]\ntype = sysctl\nvm.nr_hugepages = \"${n}\"\n", true},
		{0, "[sysctl]\nvm.nr_hugepages = >3\n", false},
		{0, "[main]\ninclude = base\n[sysctl]\nenabled = false\n", false},
		{1, sysfs + "[sysctl]\n", false},
		{1, "[main]\ninclude = base\n" + sysfs + sysctl, true},
		{1, "[sysfs]\n/sys/devices/system/node/node*/hugepages/hugepages-2048kB/nr_hugepages = 1\n", true},
	} {
		t.Logf("reapply_sysctl = %d with\n%s", test.reapply, test.profile)
		configure(test.reapply, test.profile)
		rig.SetPool(t, need)
		check := rig.Pghuge(t, "check").WantHas("boot-would-fail", test.tunedWins)
		plan(t).WantHas("sysctl-conflict", test.tunedWins)
		asked := bootWithTuned(t, need)
		rig.Equal(t, "tuned has won", asked != need, test.tunedWins)
		if test.tunedWins {
			check.WantFinding("blocker", "boot-would-fail", "/db/tuned.conf:", fmt.Sprintf(" reserves %d", asked))
		}
	}

	configure(0, sysfs+sysctl)
	rig.SetPool(t, need)
	pid := c.PID()
	apply(t).WantSuccess().WantSteps("file")
	rig.Equal(t, "the pool once both lines are commented out", bootWithTuned(t, need), need)
	rig.Equal(t, "the postmaster", c.PID(), pid)
	rollback(t, "--all").WantSuccess()
	rig.Equal(t, "the profile after the rollback", rig.Read(t, tunedProfile), sysfs+sysctl)
}
