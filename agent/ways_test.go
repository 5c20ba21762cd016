package agent_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

// way is one way out of a blocker, or of what makes a check critical.
type way struct {
	id, name string
	// follow brings the state about on the host, and does what the printed fix says. Without it, the name is that of
	// a test in test/host which does so with a real server.
	host   sim.Spec
	follow func(*operator)
}

func ways() []way {
	unit, pgCtl, debian := hostWith(sim.Unit), hostWith(sim.PgCtl), hostWith(sim.CtlCluster)
	two, replica := hostWith(sim.PgCtl, sim.PgCtl), hostWith(sim.Patroni)
	leader := with(replica, func(s *sim.Spec) { s.Clusters[0].Leader = true })
	pooled := func(spec sim.Spec, pages int) sim.Spec { return with(spec, func(s *sim.Spec) { s.Pool = pages }) }
	grub, numa := unitOn(sim.Machine{GRUB: true}), unitOn(sim.Machine{NUMA: true})
	const switchover = "apply --patroni-leader switchover"
	return []way{
		{id: "cluster-unseen", name: "TestAClusterOnALateVolumeKeepsItsPagesUntilItIsForgotten"},
		{id: "restart-held", name: "TestTheCronLineRestartsInTheWindowAndOnlyAsApproved"},
		{"cluster-down", "stopped by hand", unit, startItAgain("check")},
		{"cluster-down", "for lack of pages", pgCtl, rescueAndReturn},
		{"no-rescue", "it has its pages", unit, startItAgain("rescue")},
		{"left-stopped", "the watchdog was killed too", unit, finishAKilledRestart},
		{"pool-short", "a cluster that is not managed", pgCtl, fitThePoolFirst},
		{"sizing-failed", "a missing library", unit, correct(sim.MissingLibrary, "apply", "Correct the cause")},
		{id: "sizing-failed", name: "TestALibraryThatReadsTheDataDirectoryIsMeasuredAndNotCalledAtEachCheck"},
		{"page-size-unusable", "not in this kernel", unit, chooseAListedSize},
		{id: "page-size-unusable", name: "TestTheDefaultPageSizeIsTheWayOutBefore14"},
		{id: "setting-overridden", name: "TestTheFixesOfSettingsLeadOut"},
		{"setting-overridden", "ALTER SYSTEM under Patroni", replica, resetAlterSystem},
		{"setting-overridden", "a role's parameters", replica, removeTheRolesParameter},
		{id: "sysv-memory", name: "TestTheFixesOfSettingsLeadOut"},
		{id: "config-read-only", name: "TestTheFixesOfSettingsLeadOut"},
		{"config-read-only", "YAML that cannot be edited", replica, editTheYAMLOneself},
		{id: "config-shared", name: "TestTheFixesOfASharedFileLeadOut"},

		{"no-huge-pages", "another kernel", unitOn(sim.Machine{NoHugePages: true}), bootAnotherKernel},
		{id: "pool-read-only", name: "TestTheFixesOfSettingsLeadOut"},
		{id: "memory-share", name: "TestTheAdviceForTooLittleRAMLeadsOut"},
		{"memory-share", "a running server", unit, lowerAPendingValue},
		{"memory-share", "a Patroni member", replica, lowerAPendingValue},
		{"memory-share", "stopped, with a hook", hostWith(sim.DebianUnit), lowerAfterAResize("apply")},
		{"memory-share", "stopped, under pg_ctl", pgCtl, lowerAfterAResize("apply")},
		{"memory-share", "stopped, on Debian without systemd", debian, lowerAfterAResize("apply")},
		{"memory-share", "ALTER SYSTEM, and stopped at the last apply", debian, lowerInAutoConf},
		{"memory-share", "limits that the hook does not know yet", unit, lowerUnderWiderLimits},
		{"memory-share", "another cluster is the large one", two, lowerTheOtherCluster},
		{"memory-share", "the large one holds its pages", two, lowerTheSmallerCluster},
		{"memory-share", "the flags are kept", two, lowerWithinTheFlags},
		{"memory-share", "a higher limit", unit, raiseTheShare},
		{"memory-share", "more memory", unit, addMemory},
		{"memory-share", "a rollback to an apply that no longer fits", unit, rollBackAll},
		{"memory-share", "a higher limit for that rollback", unit, raiseTheShareForARollback},
		{"memory-floor", "nothing fits a stopped server", unit, takeItOffHugePages},
		{"memory-floor", "nothing fits, and on was there before", unit, takeOnesOwnOnBack},
		{"memory-floor", "nothing fits beside a running server", two, takeOnlyTheStoppedOneOff},
		{"memory-floor", "nothing fits a running server", unit, leaveItOut},
		{"memory-floor", "the pool as first found no longer fits", pooled(unit, 1000), lowerTheFloorForTheFirstPool},
		{"memory-overlap", "a restart", tight(sim.Unit), allowTheRestart},
		{"memory-overlap", "at boot", tight(sim.Unit), reserveAtBoot("apply --no-restart")},
		{"memory-overlap", "at boot, under Patroni", tight(sim.Patroni), reserveAtBoot("apply")},
		{"memory-overlap", "on already", tight(sim.Unit), goBackToTry},
		{"strict-overcommit", "a higher ratio", unit, raiseTheRatio},
		{"cgroup-limit", "a higher limit", unit, raiseTheCapForAnApply},
		{"numa-binding", "a node without memory", numa, correctTheBinding},
		{"numa-binding", "pages in use on another node", numa, addHeadroom},

		{"start-would-fail", "in an apply", unit, correct(sim.BadHBA, "apply", "Correct that first")},
		{"start-would-fail", "in a rollback", unit, correct(sim.BadHBA, "rollback", "Correct that first")},
		{"start-would-fail", "in a check", unit, correct(sim.BadHBA, "check", "Correct that before it stops")},
		{"start-would-fail", "it is down already", debian, correctAndStart},
		{"start-would-fail", "a short pool", pgCtl, growThePoolForAStart},
		{"start-would-fail", "too little RAM", unit, lowerAfterAResize("check")},
		{"start-would-fail", "a cgroup limit", unit, raiseTheCapForAStart},
		{"start-would-fail", "a kernel without huge pages", unit, tryOnAKernelWithoutPages},
		{"start-would-fail", "the policy skips it", unit, stopSkipping},
		{id: "standby-would-fail", name: "TestAStandbyIsRaisedFirstAsTheFixSays"},
		{id: "would-be-lost", name: "TestADatabaseWhoseLocaleHasGoneIsNotLeftWithoutLogins"},
		{id: "service-lost", name: "TestWhatARestartLosesIsNamedAndCriticalUntilItIsBack"},
		{"last-resort", "a library that fails on the data", unit, leaveTheLastResort},
		{"server-busy", "still starting", unit, waitForTheStart},
		{id: "failover-paused", name: "TestDebtsOfTheFirstFormatArePaid"},
		{id: "clients-paused", name: "TestAPgBouncerThatCannotBeReachedIsAFinding"},
		{"command-failed", "no such program", unit, removeTheCommand},

		{"not-persisted", "the default route", unit, removeReserveNone},
		{"not-persisted", "other means", unit, reserveThemOneself},
		{"not-persisted", "not by sysctl", unitOn(sim.Machine{Gigantic: true, GRUB: true}), leaveSysctlForAuto},
		{"not-persisted", "an unknown loader", pgCtl, addTheArguments},
		{"sysctl-conflict", "a package's file", unit, overrideForAnApply},
		{"file-unusable", "a directory in its place", unit, removeTheUnreadableFile},
		{"boot-loader", "a later drop-in", grub, renameTheLateDropIn},
		{"boot-loader", "an apply after a change of loader", grub, takeTheCommandLineOver("apply")},
		{"boot-loader", "a rollback after a change of loader", grub, takeTheCommandLineOver("rollback")},

		{"recovery-would-fail", "a shrunk pool", unit, growThePoolBack},
		{"recovery-would-fail", "and too little RAM", pgCtl, lowerWhatNoApplyCouldServe},
		{"boot-would-fail", "our file is gone", pgCtl, persistAgain},
		{"boot-would-fail", "a count of all RAM", unit, disableACountOfAllRAM},
		{"boot-would-fail", "too little RAM", debian, lowerAfterAResize("check")},
		{"boot-would-fail", "a package's file", debian, overrideForABoot},
		{"boot-would-fail", "the operator's own count", pooled(debian, 5), raiseOnesOwnCount},
		{"boot-would-fail", "an unknown loader", debian, addMoreArguments},
		{"boot-would-fail", "the policy skips it", debian, stopSkipping},

		{"patroni-unreachable", "it answers again", replica, waitForTheAPI},
		{"patroni-unreachable", "it is stopped", replica, stopPatroni},
		{"patroni-no-leader", "waiting", replica, withoutThePeer("apply", "Wait for a leader", "apply")},
		{"patroni-no-leader", "no restart", replica, withoutThePeer("apply", "use --no-restart", "apply --no-restart")},
		{"patroni-no-candidate", "a replica", leader, withoutThePeer(switchover, "Bring a replica back", switchover)},
		{"patroni-no-candidate", "a restart", leader,
			withoutThePeer(switchover, "use --patroni-leader restart", "apply --patroni-leader restart")},
	}
}

func TestEveryPrintedFixLeadsOut(t *testing.T) {
	base := sim.NewBase(t)
	for _, w := range ways() {
		if w.follow != nil {
			t.Run(w.id+"/"+w.name, func(t *testing.T) { w.play(t, base) })
		}
	}
}

func TestEveryBlockerHasAWayOut(t *testing.T) {
	all := ways()
	blockers := regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|[^|]*blocker").
		FindAllStringSubmatch(rig.Read(t, rig.Repo()+"/docs/findings.md"), -1)
	rig.Equal(t, "finding blockers in docs/findings.md", len(blockers) > 0, true)
	for _, blocker := range blockers {
		if !slices.ContainsFunc(all, func(w way) bool { return w.id == blocker[1] }) {
			t.Errorf("no test follows the fix of %s", blocker[1])
		}
	}

	files, err := filepath.Glob(rig.Repo() + "/test/host/*_test.go")
	rig.Must(t, err)
	var source strings.Builder
	for _, file := range files {
		source.WriteString(rig.Read(t, file))
	}
	for _, w := range all {
		_, rest, _ := strings.Cut(source.String(), "\nfunc "+w.name+"(")
		if body, _, _ := strings.Cut(rest, "\n}\n"); w.follow == nil && !strings.Contains(body, `"`+w.id+`"`) {
			t.Errorf("test/host has no %s that meets %s", w.name, w.id)
		}
	}
}
