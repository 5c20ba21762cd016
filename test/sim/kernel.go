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
	// OnDemand is how many surplus pages a mapping may bring about.
	OnDemand int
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

// Surplus is the pages that are held beyond the pool's count.
func (h *Host) Surplus() int { return h.total() - h.Kernel.Pages }

// obtainable is Free, and the surplus pages that the kernel may add and can find.
func (h *Host) obtainable() int {
	return h.Free() + max(min(h.Kernel.OnDemand-h.Surplus(), h.mostPages()-h.total()), 0)
}

// mostPages is the largest pool that the state of memory allows.
func (h *Host) mostPages() int {
	return max(h.total(), min(h.total()+h.available()/pageMB, h.Kernel.contiguous))
}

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
	before := h.Kernel.Pages
	h.Kernel.Pages = min(want, h.mostPages())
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
	counts := map[string]int{"nr": h.total(), "free": h.Free(), "resv": 0, "surplus": h.Surplus()}
	counts["nr_overcommit"] = h.Kernel.OnDemand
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

var (
	poolLine     = regexp.MustCompile(`(?m)^vm\.nr_hugepages *= *(\d+)`)
	onDemandLine = regexp.MustCompile(`(?m)^vm\.nr_overcommit_hugepages *= *(\d+)`)
)

// sysctl is the count that the files of some directories set. They are read in the order of their names.
func (h *Host) sysctl(dirs string, line *regexp.Regexp) (pages int) {
	files := h.glob(dirs + "/sysctl.d/[^.]*.conf")
	slices.SortFunc(files, func(a, b string) int { return cmp.Compare(filepath.Base(a), filepath.Base(b)) })
	for _, file := range files {
		for _, match := range line.FindAllStringSubmatch(h.read(file), -1) {
			pages = must(strconv.Atoi(match[1]))
		}
	}
	return pages
}

// Persisted is the count that the next boot asks for.
func (h *Host) Persisted() int { return h.sysctl("/etc", poolLine) }

func (h *Host) applySysctl() {
	h.Kernel.OnDemand = h.sysctl("/*", onDemandLine)
	h.resize(cmp.Or(h.sysctl("/*", poolLine), h.onCmdline()))
	h.RunOthers(true)
}

// poked takes up a write to one of the kernel's files.
func (h *Host) poked(path string) {
	switch path {
	case poolDir + "nr_hugepages":
		h.resize(h.number(path))
	case poolDir + "nr_overcommit_hugepages":
		h.Kernel.OnDemand = h.number(path)
		h.record(Event{Kind: Wrote, Path: path})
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
	h.Kernel.Others = 0
	if run {
		h.Kernel.Others = min(h.Spec.Others, h.Free())
	}
	h.publish()
}
