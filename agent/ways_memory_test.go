package agent_test

import (
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

const (
	poolCount = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"
	unitFile  = "/usr/lib/systemd/system/postgresql-a.service"
	sliceCap  = "/sys/fs/cgroup/system.slice/hugetlb.2MB.max"
	// noneOnDemand is for a test whose server is so small that the pages on demand would hold all of it.
	noneOnDemand = "[pool]\non_demand = '0'"
	ratio        = "/proc/sys/vm/overcommit_ratio"
)

func lowerAPendingValue(o *operator) {
	o.a.Set("shared_buffers", "8192MB")
	o.lower(o.a, "apply")
	rig.Equal(o.t, "its pages", o.a.Holds(), o.a.Next().Pages())
}

func lowerAfterAResize(command string) func(*operator) {
	return func(o *operator) {
		o.resize(3000)
		o.shrink(2048)
		o.lower(o.a, command)
		rig.Equal(o.t, "its pages", o.a.Holds(), o.a.Next().Pages())
	}
}

func lowerInAutoConf(o *operator) {
	o.a.Stop()
	o.must("apply")
	o.add(o.a.DataDir+"/postgresql.auto.conf", "shared_buffers = '8192MB'")
	fix := o.stopped("apply")
	fix.Says("in " + o.a.DataDir + "/postgresql.auto.conf:2")
	o.paste(fix)
}

func lowerUnderWiderLimits(o *operator) {
	o.resize(3000)
	o.shrink(2048)
	o.SetPolicy("[pool]\nmax_memory_percent = 95\nmin_free_memory = '64MB'")
	o.lower(o.a, "apply")
}

func lowerTheOtherCluster(o *operator) {
	o.resize(32, 3000)
	o.shrink(2048)
	rig.Equal(o.t, "the small one being up", o.a.Up(), false)
	o.lower(o.Clusters[1], "apply")
}

func lowerTheSmallerCluster(o *operator) {
	o.resize(32, 2000)
	o.a.Set("shared_buffers", "1900MB")
	o.lower(o.a, "apply")
}

func lowerWithinTheFlags(o *operator) {
	other, pid := o.Clusters[1], o.a.Server.PID
	other.Set("shared_buffers", "8192MB")
	o.paste(o.stopped("apply --cluster " + o.a.Name + " --no-restart"))
	rig.Equal(o.t, "the postmaster", o.a.Server.PID, pid)
	rig.Equal(o.t, "the settings", o.a.Next().HugePages+" "+other.Next().HugePages, "on try")
}

func raiseTheShare(o *operator) {
	o.SetPolicy("[pool]\nmax_memory_percent = 1")
	o.a.Set("shared_buffers", "48MB")
	o.stopped("apply").Says("raise pool.max_memory_percent")
	o.SetPolicy("[pool]\nmax_memory_percent = 2")
	o.must("apply")
}

func addMemory(o *operator) {
	o.resize(3000)
	o.shrink(2048)
	o.stopped("apply").Says("add memory")
	o.Reboot(4096)
	o.must("apply")
}

func takeItOffHugePages(o *operator) {
	o.must("apply")
	o.shrink(520)
	o.paste(o.stopped("apply"))
}

func takeOnesOwnOnBack(o *operator) {
	o.a.Set("huge_pages", "on")
	o.must("apply")
	o.shrink(520)
	first := o.stopped("apply")
	o.stopped(strings.TrimPrefix(first.Commands()[0], "pghuge ")).Says("Set huge_pages = try for " + o.a.Name + ", *, and run this again")
	o.a.Set("huge_pages", "try")
	o.paste(first)
}

func takeOnlyTheStoppedOneOff(o *operator) {
	o.must("apply")
	o.Reboot(600)
	o.Write(poolCount, fmt.Sprint(o.a.Next().Pages()))
	o.a.Start()
	pid, down, fix := o.a.Server.PID, o.Clusters[1], o.stopped("apply")
	fix.Says("Take " + down.Name + " off huge pages with huge_pages = off, and skip = true in the policy, then")
	down.Set("huge_pages", "off")
	o.SetPolicy(skipping(down))
	o.paste(fix)
	rig.Equal(o.t, "the other's postmaster", o.a.Server.PID, pid)
}

func leaveItOut(o *operator) {
	o.Reboot(600)
	o.stopped("apply").Says("Leave clusters out with --cluster or skip = true, and set huge_pages = off for those")
	o.SetPolicy(skipping(o.a))
	o.a.Set("huge_pages", "off")
	o.must("apply")
}

func skipping(c *sim.Cluster) string {
	return fmt.Sprintf("[[cluster]]\nname = %q\nskip = true", c.Name)
}

// outgrownApply has two applies, of which only the second fits the host's RAM by now.
func outgrownApply(o *operator) rig.Fix {
	o.SetPolicy("[pool]\nheadroom = '1300MB'\nmax_memory_percent = 50")
	o.must("apply")
	o.SetPolicy("[pool]\nmax_memory_percent = 50")
	o.must("apply")
	o.Reboot(2400)
	return o.stopped("rollback")
}

func rollBackAll(o *operator) { o.paste(outgrownApply(o)) }

func raiseTheShareForARollback(o *operator) {
	outgrownApply(o).Says("raise pool.max_memory_percent")
	o.SetPolicy("[pool]\nmax_memory_percent = 60")
	o.must("rollback")
}

func lowerTheFloorForTheFirstPool(o *operator) {
	o.SetPolicy("[pool]\nother_users = '0MB'")
	o.must("apply")
	o.Reboot(2600)
	o.stopped("rollback --all").Says("Add memory, or lower pool.min_free_memory.")
	o.SetPolicy("[pool]\nmin_free_memory = '64MB'")
	o.must("rollback --all")
}

// tight leaves room for the pool only once the server has given up its small pages.
func tight(launcher sim.Launcher) sim.Spec {
	return with(hostWith(launcher), func(s *sim.Spec) { s.RAM = s.Used + 512 + 50 })
}

func allowTheRestart(o *operator) {
	o.stopped("apply --no-restart").Says("Let pghuge restart the server")
	o.must("apply")
}

func reserveAtBoot(command string) func(*operator) {
	return func(o *operator) {
		o.stopped(command).Says("--at-boot")
		o.must(command + " --at-boot")
		o.Reboot(o.Spec.RAM)
		rig.Equal(o.t, "its pages", o.a.Holds(), o.a.Next().Pages())
	}
}

func goBackToTry(o *operator) {
	o.a.Set("huge_pages", "on")
	o.stopped("apply").Says("Set huge_pages = try")
	o.a.Set("huge_pages", "try")
	o.must("apply")
}

func raiseTheRatio(o *operator) {
	o.Write("/proc/sys/vm/overcommit_memory", "2")
	o.Write(ratio, "15")
	o.stopped("apply").Says("Raise vm.overcommit_ratio")
	o.Write(ratio, "50")
	o.must("apply")
}

func raiseTheCap(o *operator, fix rig.Fix) {
	fix.Says("Raise that limit")
	o.Write(fix.Names("* leaves"), fmt.Sprint(o.number(fix.Names("and * MiB is needed"))<<20))
}

func raiseTheCapForAnApply(o *operator) {
	o.Write(sliceCap, "2097152")
	raiseTheCap(o, o.stopped("apply"))
	o.must("apply")
}

func raiseTheCapForAStart(o *operator) {
	o.must("apply")
	o.a.Stop()
	o.Write(sliceCap, "2097152")
	fix := o.stopped("check")
	raiseTheCap(o, fix)
	o.paste(fix)
}

func correctTheBinding(o *operator) {
	o.add(unitFile, "NUMAPolicy=bind\nNUMAMask=3")
	o.stopped("apply").Says("Correct NUMAMask or AllowedMemoryNodes in its unit")
	o.edit(unitFile, "NUMAMask=3", "NUMAMask=0")
	o.must("apply")
}

func addHeadroom(o *operator) {
	o.must("apply")
	o.add(unitFile, "NUMAPolicy=bind\nNUMAMask=1")
	fix := o.stopped("apply")
	fix.Says("raise pool.headroom")
	o.SetPolicy(fmt.Sprintf("[pool]\nheadroom = '%dMB'", 2*o.number(fix.Names("cannot move * pages"))))
	o.must("apply")
}

func bootAnotherKernel(o *operator) {
	o.stopped("apply").Says("Boot a kernel with CONFIG_HUGETLBFS")
	o.Spec.NoHugePages = false
	o.Reboot(o.Spec.RAM)
	o.must("apply")
}

func growThePoolBack(o *operator) {
	o.must("apply")
	pid := o.a.Server.PID
	o.Write(poolCount, "1")
	o.paste(o.stopped("check"))
	rig.Equal(o.t, "the postmaster", o.a.Server.PID, pid)
}

func growThePoolForAStart(o *operator) {
	o.must("apply")
	o.a.Stop()
	o.a.Set("shared_buffers", "256MB")
	o.paste(o.stopped("check"))
}

func lowerWhatNoApplyCouldServe(o *operator) {
	o.SetPolicy(noneOnDemand)
	o.must("apply")
	o.Write(poolCount, "1")
	o.a.Set("shared_buffers", "8192MB")
	o.lower(o.a, "check")
}

func stopSkipping(o *operator) {
	o.SetPolicy(skipping(o.a))
	o.a.Set("huge_pages", "on")
	fix := o.stopped("check")
	fix.Says("Remove skip = true, then run")
	o.SetPolicy("")
	o.paste(fix)
}
