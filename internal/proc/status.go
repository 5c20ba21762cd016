package proc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Status is a process's status file: the words on each line, by the line's name. It is empty for one that has ended.
type Status map[string][]string

// Status reads it.
func (p Process) Status() Status {
	status := Status{}
	for line := range strings.Lines(p.text("status")) {
		name, values, _ := strings.Cut(line, ":")
		status[name] = strings.Fields(values)
	}
	return status
}

func (s Status) first(name string) string {
	if len(s[name]) == 0 {
		return ""
	}
	return s[name][0]
}

func (s Status) number(name string) int {
	n, _ := strconv.Atoi(s.first(name))
	return n
}

// User is the process's real ids, without a name.
func (s Status) User() (u safefile.User, known bool) {
	uids := parse.Ints(s["Uid"])
	gids := parse.Ints(s["Gid"])
	if len(uids) == 0 || len(gids) == 0 {
		return u, false
	}
	return safefile.User{UID: uids[0], GID: gids[0], Groups: parse.Ints(s["Groups"])}, true
}

// Parent is the pid of its parent, or 0.
func (s Status) Parent() int { return s.number("PPid") }

// Contained reports whether it is in a PID namespace below ours.
func (s Status) Contained() bool { return len(s["NSpid"]) > 1 }

// TouchedHugePages reports whether it has touched a huge page.
func (s Status) TouchedHugePages() bool { return s.number("HugetlbPages") > 0 }

// PageTables is the memory of its page tables.
func (s Status) PageTables() size.Bytes { return size.Bytes(s.number("VmPTE")) * size.KB }

// Lacks reports whether it is known to be without a capability, such as unix.CAP_NET_ADMIN.
func (s Status) Lacks(capability int) bool {
	effective, err := strconv.ParseUint(s.first("CapEff"), 16, 64)
	return err == nil && effective&(1<<capability) == 0
}

// CPUs lists those that it may run on, as in "0-3,8".
func (s Status) CPUs() string { return s.first("Cpus_allowed_list") }

// MemoryNodes lists the NUMA nodes that it may take memory from, in the same way.
func (s Status) MemoryNodes() string { return s.first("Mems_allowed_list") }

// Stat is a process's stat file.
type Stat struct{ procfs.ProcStat }

// Stat fails for a process that has ended, and for Self.
func (p Process) Stat() (Stat, error) {
	tree, err := procfs.NewFS(p.root.Path("/proc"))
	if err != nil {
		return Stat{}, err
	}
	process, err := tree.Proc(p.PID())
	if err != nil {
		return Stat{}, err
	}
	stat, err := process.Stat()
	return Stat{stat}, err
}

// Zombie reports whether the process has ended, and waits to be reaped.
func (s Stat) Zombie() bool { return s.State == "Z" }

// Tick is the unit of the times in a Stat.
const Tick = 10 * time.Millisecond

// Started is exact to a Tick, which a sum with the boot time in whole seconds would not be.
func (s Stat) Started() time.Time {

	var sinceBoot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) // this clock is always there
	return time.Now().Add(time.Duration(s.Starttime)*Tick - time.Duration(sinceBoot.Nano()))
}

// Age is how long it has run.
func (p Process) Age() time.Duration {
	stat, err := p.Stat()
	if err != nil {
		return 0
	}
	return time.Since(stat.Started())
}

// Identity is the boot and the moment in which it began, which no later process with its pid shares.
// It is "" once the process has ended.
func (p Process) Identity() string {
	stat, err := p.Stat()
	if err != nil || stat.Zombie() {
		return ""
	}
	return fmt.Sprint(p.root.Text("/proc/sys/kernel/random/boot_id"), " ", stat.Starttime)
}

// Runnable reports whether one of its threads runs, or waits only for a CPU.
func (p Process) Runnable() bool {
	tree, err := procfs.NewFS(p.root.Path("/proc"))
	if err != nil {
		return false
	}
	threads, _ := tree.AllThreads(p.PID())
	return slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		stat, err := thread.Stat()
		return err == nil && stat.State == "R"
	})
}
