package agent_test

import (
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

const lateFile = "/usr/lib/sysctl.d/zzz-vendor.conf"

func (o *operator) reserve(how string) { o.SetPolicy("[boot]\nreserve = '" + how + "'") }

// reboot brings the servers up as after any boot.
func (o *operator) reboot() {
	o.Reboot(o.Spec.RAM)
	o.a.Start()
}

func removeReserveNone(o *operator) {
	o.reserve("none")
	o.stopped("apply --at-boot").Says("Remove boot.reserve from the policy, and apply again")
	o.SetPolicy("")
	o.must("apply --at-boot")
}

func reserveByOtherMeans(o *operator, fix rig.Fix) {
	pages := fix.Says("Or reserve * pages of 2MB at boot by other means, and reboot")[0]
	o.Write("/etc/sysctl.d/20-pool.conf", "vm.nr_hugepages = "+pages+"\n")
	o.reboot()
}

func reserveThemOneself(o *operator) {
	o.reserve("none")
	reserveByOtherMeans(o, o.stopped("apply --at-boot"))
	o.must("apply --at-boot")
}

func raiseOnesOwnCount(o *operator) {
	o.reserve("none")
	o.must("apply")
	reserveByOtherMeans(o, o.stopped("check"))
}

func leaveSysctlForAuto(o *operator) {
	const command = "apply --page-size 1GB --no-restart"
	o.reserve("sysctl")
	o.stopped(command).Says(`Set boot.reserve to "auto"`)
	o.reserve("auto")
	o.must(command)
}

func addTheArguments(o *operator) {
	o.reserve("cmdline")
	o.Spec.Arguments = o.stopped("apply").Says("Add * to the kernel command line, reboot, and apply again")[0]
	o.reboot()
	o.must("apply")
}

func addMoreArguments(o *operator) {
	o.reserve("cmdline")
	o.a.Set("huge_pages", "on")
	o.must("apply")
	o.Spec.Arguments = o.stopped("check").Says("Add * to the kernel command line, and reboot")[0]
	o.reboot()
}

func overrideTheFile(o *operator, fix rig.Fix) {
	fix.Says("Override that file with a copy under /etc that lacks the line")
	o.Write("/etc/sysctl.d/zzz-vendor.conf", "vm.swappiness = 1\n")
}

func overrideForAnApply(o *operator) {
	o.Write(lateFile, "vm.swappiness = 1\nvm.nr_hugepages = 1\n")
	overrideTheFile(o, o.stopped("apply"))
	o.must("apply")
}

func overrideForABoot(o *operator) {
	o.SetPolicy(noneOnDemand)
	o.must("apply")
	o.Write(lateFile, "vm.swappiness = 1\nvm.nr_hugepages = 1\n")
	fix := o.stopped("check")
	fix.Says("An apply would be refused: " + lateFile + ":2")
	overrideTheFile(o, fix)
	o.paste(fix)
}

func persistAgain(o *operator) {
	o.must("apply")
	o.Remove(policies.SysctlFile)
	o.paste(o.stopped("check"))
	o.reboot()
}

func disableACountOfAllRAM(o *operator) {
	o.must("apply")
	o.Write("/etc/sysctl.d/zzz-local.conf", "vm.nr_hugepages = 999999\n")
	o.paste(o.stopped("check"))
	o.reboot()
}

func removeTheUnreadableFile(o *operator) {
	o.Write(policies.SysctlFile+"/stray", "")
	fix := o.stopped("apply")
	fix.Says("Repair or remove it")
	o.Remove(fix.Names("cannot read *:"))
	o.must("apply")
}

func renameTheLateDropIn(o *operator) {
	const line = "GRUB_CMDLINE_LINUX_DEFAULT=quiet\n"
	o.reserve("cmdline")
	o.Write("/etc/default/grub.d/zzz.cfg", line)
	fix := o.stopped("apply")
	fix.Says("Correct that")
	o.Remove(fix.Names("arguments: * is read after"))
	o.Write("/etc/default/grub.d/50.cfg", line)
	o.must("apply")
	o.reboot()
}

func takeTheCommandLineOver(command string) func(*operator) {
	return func(o *operator) {
		o.reserve("cmdline")
		o.must("apply")
		o.Spec.Machine = sim.Machine{}
		o.reboot()
		o.stopped(command).Says(`set boot.reserve to "none" and edit the kernel command line yourself`)
		o.reserve("none")
		o.pghuge(command).WantSuccess().WantFinding("warning", "boot-loader", "hugepagesz=2M")
	}
}
