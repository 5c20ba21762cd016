package agent_test

import (
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

const memberFile = "/etc/patroni/a.yml"

// correct has a defect stop a command, after an apply unless it is one.
func correct(defect sim.Defect, command, words string) func(*operator) {
	return func(o *operator) {
		if command != "apply" {
			o.must("apply")
		}
		o.a.Break(defect)
		o.stopped(command).Says(words)
		o.a.Repair()
		o.must(command)
	}
}

func correctAndStart(o *operator) {
	o.must("apply")
	o.a.Stop()
	o.a.Break(sim.OpenDataDir)
	fix := o.stopped("check")
	fix.Says("Correct that. Then start it")
	o.a.Repair()
	o.paste(fix)
}

func tryOnAKernelWithoutPages(o *operator) {
	o.must("apply")
	o.Spec.NoHugePages = true
	o.Reboot(o.Spec.RAM)
	fix := o.stopped("check")
	fix.Says("Set huge_pages = try")
	o.a.Set("huge_pages", "try")
	o.paste(fix)
}

func chooseAListedSize(o *operator) {
	o.SetPolicy("[pool]\npage_size = '1GB'")
	fix := o.stopped("apply")
	fix.Says("Choose one of them with --page-size")
	o.must("apply --page-size " + fix.Names("it offers *MB") + "MB")
}

func leaveTheLastResort(o *operator) {
	o.a.Break(sim.FailingLibrary)
	o.stopped("apply").Says("Correct the cause, then stop it with pg_ctl and start it in the usual way")
	o.a.Repair()
	o.a.Stop()
	o.a.Start()
	o.must("apply")
}

func waitForTheStart(o *operator) {
	o.edit(o.a.DataDir+"/postmaster.pid", "ready   ", "starting")
	o.stopped("apply").Says("Wait until it takes connections")
	o.edit(o.a.DataDir+"/postmaster.pid", "starting", "ready   ")
	o.must("apply")
}

func removeTheCommand(o *operator) {
	o.SetPolicy("[restart]\nafter = ['/no/such']")
	o.stopped("apply").Says("remove it from the policy")
	o.SetPolicy("")
	o.must("apply")
}

func resetAlterSystem(o *operator) {
	auto := o.a.DataDir + "/postgresql.auto.conf"
	o.add(auto, "huge_pages = 'off'")
	name := o.stopped("apply").Says("Run ALTER SYSTEM RESET *.")[0]
	o.edit(auto, name+" = 'off'\n", "")
	o.must("apply")
}

func removeTheRolesParameter(o *operator) {
	const lines = "  parameters_primary:\n    huge_pages: off"
	o.add(memberFile, lines)
	fix := o.stopped("apply")
	fix.Says("Remove it there")
	o.edit(memberFile, "  "+fix.Names("Patroni's *,")+":\n    huge_pages: off\n", "")
	o.must("apply")
}

func editTheYAMLOneself(o *operator) {
	o.edit(memberFile, "  parameters:\n    shared_buffers: 32MB", "  parameters: &shared {shared_buffers: 32MB}")
	o.stopped("apply").Says("set postgres.edit_config = false and make the edit yourself")
	o.SetPolicy("[postgres]\nedit_config = false")
	o.edit(memberFile, "&shared {shared_buffers: 32MB}", "&shared\n    shared_buffers: 32MB\n    huge_pages: \"on\"")
	o.must("apply")
}

func silentPatroni(o *operator) rig.Fix {
	o.must("apply")
	o.a.SetAPI(false)
	return o.stopped("rollback")
}

func waitForTheAPI(o *operator) {
	silentPatroni(o).Says("Roll back once it answers")
	o.a.SetAPI(true)
	o.must("rollback")
}

func stopPatroni(o *operator) {
	silentPatroni(o).Says("or once both it and the server are stopped")
	o.a.Stop()
	o.must("rollback")
	o.a.Start()
}

func withoutThePeer(command, words, instead string) func(*operator) {
	return func(o *operator) {
		o.a.SetPeer(false)
		o.stopped(command).Says(words)
		o.a.SetPeer(instead == command)
		o.must(instead)
	}
}

func startItAgain(command string) func(*operator) {
	return func(o *operator) {
		o.must("apply")
		o.a.Stop()
		rig.Must(o.t, o.Type(o.stopped(command).Says("Start it: `*`")[0]))
	}
}

func rescueAndReturn(o *operator) {
	o.must("apply")
	o.a.Stop()
	o.a.Set("shared_buffers", "256MB")
	o.a.Start()
	o.must(o.stopped("check").Says("`pghuge *` starts it now")[0])
	rig.Equal(o.t, "its pages after the rescue", o.a.Holds(), 0)
	o.must("restart")
	rig.Equal(o.t, "its pages", o.a.Holds(), o.a.Next().Pages())
}

func finishAKilledRestart(o *operator) {
	o.must("apply")
	o.Pghuge(sim.Fault{Kind: sim.Crash, Only: sim.Resize, WatchdogToo: true}, "rollback", "--yes")
	o.paste(o.stopped("check"))
}

func fitThePoolFirst(o *operator) {
	o.a.Set("huge_pages", "on")
	o.paste(o.stopped("restart"))
	o.must("restart")
	rig.Equal(o.t, "its pages", o.a.Holds(), o.a.Next().Pages())
}
