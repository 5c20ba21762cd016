package bootloader

import (
	"fmt"
	"maps"
	"testing"
)

func TestArgumentsThatOverrideACount(t *testing.T) {
	const pairs = " hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=9 "
	for cmdline, want := range map[string]Counts{
		"sysctl.vm.nr_hugepages=5" + pairs:                      {large: 4, small: 5},
		"sysctl.vm.nr_hugepages=5 sysctl/vm/nr-hugepages=0x10":  {small: 16},
		pairs + "sysctl.vm.nr_hugepages=0":                      {large: 4},
		pairs + "sysctl.vm.nr_hugepages=x -- hugetlb_cma=4G":    {large: 4, small: 9},
		"sysctl.vm.nr_hugepages=5 default_hugepagesz=1G":        {large: 5},
		pairs + "hugetlb_cma=4G":                                {small: 9},
		pairs + "hugetlb_cma=0:0,1:2G":                          {small: 9},
		pairs + "hugetlb_cma=0":                                 {large: 4, small: 9},
		pairs + "hugetlb_cma=0:0G,1:0":                          {large: 4, small: 9},
		pairs + "hugetlb_cma=4G hugetlb_cma_only=on":            {large: 4, small: 9},
		"hugetlb_cma=4G default_hugepagesz=1G hugepages=2":      {},
		"hugetlb_cma=4G hugepagesz=32M hugepages=2 hugepages=1": {},
	} {
		if got := Reserved(cmdline, small); !maps.Equal(got, want) {
			t.Errorf("%q reserves %v, want %v", cmdline, got, want)
		}
	}
}

func TestAPairThatWouldHaveNoEffectIsRefused(t *testing.T) {
	h := grubbyHost(t, "ro hugetlb_cma=4G")
	h.fails(h.try(Counts{large: 4}), "has hugetlb_cma=, with which the kernel reserves no 1GB page at boot")
	h.apply(Counts{small: 9})

	h = grubbyHost(t, "ro sysctl.vm.nr_hugepages=5")
	before := h.snapshot()
	h.fails(h.try(Counts{small: 9}), "has sysctl.vm.nr_hugepages=5, which the kernel applies after them")
	h.apply(Counts{large: 4})
	h.substitute(entryPath("5.14.0-9"), " ro ", " ro hugetlb_cma=4G ")
	before[entryPath("5.14.0-9")] = entryText("5.14.0-9", "ro hugetlb_cma=4G sysctl.vm.nr_hugepages=5")
	h.rollBackTo(before)
}

func TestACmdlineFileOfOurMakingIsNamed(t *testing.T) {
	risks := func(h *host, ours Counts) string {
		return fmt.Sprint(h.read().CmdlineFileRisks(h.plan(ours), h.origin))
	}
	ours := Counts{large: 4}
	for _, h := range []*host{
		systemdBootHost(t), grubbyHost(t, "root=/dev/vda ro", files{"/proc/cmdline": "BOOT_IMAGE=/k root=/dev/vda ro"}),
	} {
		h.contains(risks(h, ours), "/etc/kernel/cmdline will be created")
		h.apply(ours)
		h.equal(risks(h, ours)+risks(h, nil), "[][]")

		h.substitute("/proc/cmdline", " ro", " ro hugepagesz=1G hugepages=4")
		h.equal(risks(h, ours), "[]")
		h.contains(risks(h, nil), "which pghuge created, stays")

		h.write("/usr/lib/kernel/cmdline", "root=/dev/vda ro nosmt key=secret\n")
		h.contains(risks(h, ours), "lacks nosmt key=..., which")
	}
	h := systemdBootHost(t, files{kernelCmdline: "root=/dev/vda\n"})
	h.equal(risks(h, ours), "[]")
	h.apply(ours)
	h.equal(risks(h, ours)+risks(h, nil), "[][]")
}
