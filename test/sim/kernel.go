package sim

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

const (
	pageMB  = 2
	poolDir = "/sys/kernel/mm/hugepages/hugepages-2048kB/"
)

// Kernel is the memory of the running kernel.
type Kernel struct {
	RAM int
	// Pages is the count that was granted. Pages that are held beyond it are surplus, and go when they are freed.
	Pages int
	// Others is what the other program holds.
	Others int

	// contiguous is how many huge pages the state of memory allows.
	contiguous int
	boots      int
	// pinned is the pages of a stopped server whose segment is still open.
	pinned int
	// onSecondNode is the part of Pages that NUMA node 1 has.
	onSecondNode int
}

func (h *Host) held() int {
	held := h.Kernel.Others + h.Kernel.pinned
	for _, c := range h.Clusters {
		held += c.Holds()
	}
	return held
}

// Free is the pages that a new mapping can get.
func (h *Host) Free() int { return max(h.Kernel.Pages-h.held(), 0) }

func (h *Host) total() int { return max(h.Kernel.Pages, h.held()) }

// available is MemAvailable. Small pages are never refused, as there is swap.
func (h *Host) available() int {
	left := h.Kernel.RAM - h.Spec.Used - h.total()*pageMB
	for _, c := range h.Clusters {
		if c.Server != nil && c.Server.Pages == 0 {
			left -= c.Server.Settings.segment()
		}
	}
	return max(left, 0)
}

// resize grants what it can without a word, and lets the count fall below what is held.
func (h *Host) resize(want int) {
	most := max(h.total(), min(h.total()+h.available()/pageMB, h.Kernel.contiguous))
	before := h.Kernel.Pages
	h.Kernel.Pages = min(want, most)
	h.Kernel.onSecondNode = h.Kernel.Pages / 2
	h.record(Event{Kind: Resized, From: before, To: h.Kernel.Pages, Held: h.held()})
	h.publish()
}

// publish writes the counters that the kernel shows.
func (h *Host) publish() {
	if h.Spec.NoHugePages {
		h.write("/proc/meminfo", h.meminfo())
		return
	}
	counts := map[string]int{"nr": h.total(), "free": h.Free(), "resv": 0, "surplus": h.total() - h.Kernel.Pages}
	for name, n := range counts {
		h.write(poolDir+name+"_hugepages", fmt.Sprintln(n))
	}
	h.publishNodes()
	h.write("/proc/meminfo", h.meminfo()+"Hugepagesize: 2048 kB\n")
}

// powerOn starts a kernel with an empty pool and no process but init.
func (h *Host) powerOn(ram int) {
	h.Kernel = Kernel{RAM: ram, contiguous: ram / pageMB, boots: h.Kernel.boots + 1}
	h.remove("/proc")
	h.remove("/run")
	h.mkdir(socketDir)
	h.give(socketDir)
	h.write("/proc/sys/kernel/osrelease", "7.0.0\n")
	h.write("/proc/sys/kernel/random/boot_id", fmt.Sprintf("00000000-0000-4000-8000-%012d\n", h.Kernel.boots))
	h.bootMachine()
	h.show(task{pid: 1, args: []string{"/sbin/init"}, cgroup: "/init.scope", cwd: "/", root: true})
	h.publish()
}

var poolLine = regexp.MustCompile(`(?m)^vm\.nr_hugepages *= *(\d+)`)

// sysctl is the count that the files of some directories set. They are read in the order of their names.
func (h *Host) sysctl(dirs string) (pages int) {
	files := h.glob(dirs + "/sysctl.d/[^.]*.conf")
	slices.SortFunc(files, func(a, b string) int { return cmp.Compare(filepath.Base(a), filepath.Base(b)) })
	for _, file := range files {
		for _, match := range poolLine.FindAllStringSubmatch(h.read(file), -1) {
			pages = must(strconv.Atoi(match[1]))
		}
	}
	return pages
}

// Persisted is the count that the next boot asks for.
func (h *Host) Persisted() int { return h.sysctl("/etc") }

func (h *Host) applySysctl() {
	h.resize(cmp.Or(h.sysctl("/*"), h.onCmdline()))
	h.RunOthers(true)
}

// poked takes up a write to one of the kernel's files.
func (h *Host) poked(path string) {
	switch path {
	case poolDir + "nr_hugepages":
		h.resize(h.number(path))
	case giganticDir + "nr_hugepages":
		h.write(giganticDir+"free_hugepages", h.read(path))
	case nodeDir(0) + "nr_hugepages", nodeDir(1) + "nr_hugepages":
		h.Kernel.onSecondNode = h.number(nodeDir(1) + "nr_hugepages")
		h.Kernel.Pages = h.number(nodeDir(0)+"nr_hugepages") + h.Kernel.onSecondNode
		h.publish()
	}
}

// Fragment leaves room for only so many more huge pages, until the next boot.
func (h *Host) Fragment(more int) { h.Kernel.contiguous = h.total() + more }

// RunOthers starts or stops the other user of the pool. It takes what it can get of its share.
func (h *Host) RunOthers(run bool) {
	if h.Kernel.Others = 0; run {
		h.Kernel.Others = min(h.Spec.Others, h.Free())
	}
	h.publish()
}
