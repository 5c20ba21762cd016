package postgres

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
)

// process is a postmaster as /proc shows it. Without root, exe, cwd and env are empty.
type process struct {
	pid, parent int
	user        safefile.User
	args, env   []string
	exe, cwd    string
	// contained marks a process in a PID namespace below ours.
	contained bool
	// hugetlb says whether it has touched a huge page.
	hugetlb bool
	// service is the system service whose cgroup it is in.
	service string
}

func procPath(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// processes lists those whose name is wanted, in order. The time
// goes on system calls, so a crowded host's list is shared among the CPUs.
func (h Host) processes(wanted func(name string) bool) (procfs.Procs, error) {
	proc, err := procfs.NewFS(h.Root.Path("/proc"))
	var all procfs.Procs
	if err == nil {
		all, err = proc.AllProcs()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	const leastShare = 256
	shares := slices.Collect(slices.Chunk(all, max(len(all)/runtime.GOMAXPROCS(0)+1, leastShare)))
	var group sync.WaitGroup
	for i := range shares {
		group.Go(func() {
			shares[i] = slices.DeleteFunc(shares[i], func(p procfs.Proc) bool { return !wanted(h.processName(p.PID)) })
		})
	}
	group.Wait()
	return slices.Concat(shares...), nil
}

// processName is procfs's Comm in a third of the system calls, since it runs for every process on the host.
func (h Host) processName(pid int) string {
	fd, err := unix.Open(h.Root.Path(procPath(pid, "comm")), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	var buffer [16]byte
	n, _ := unix.Read(fd, buffer[:])
	_ = unix.Close(fd)
	return strings.TrimSuffix(string(buffer[:max(n, 0)]), "\n")
}

// isServerName takes a fork's prefix too, as in edb-postgres.
func isServerName(name string) bool {
	name = name[strings.LastIndex(name, "-")+1:]
	return name == "postgres" || name == "postmaster"
}

// interlockMakers lists the processes that have made a System V segment like the one with which a postmaster, whatever
// it is called, keeps a second one off its data: private, in use, and as small as its header.
func (h Host) interlockMakers() (pids []int) {
	for line := range strings.Lines(h.Root.Text("/proc/sysvipc/shm")) {
		var key, id, mode, bytes, maker, last, attached int
		_, _ = fmt.Sscan(line, &key, &id, &mode, &bytes, &maker, &last, &attached)
		if key != 0 && mode == 600 && bytes >= 40 && bytes <= 64 && attached > 0 {
			pids = append(pids, maker)
		}
	}
	return pids
}

// postmasters lists the processes that look like one, whoever owns them.
// The same walk finds PgBouncer and pg_upgradecluster, which others has by name.
func (h Host) postmasters() (found []process, others map[string][]int, err error) {
	candidates, err := h.processes(func(name string) bool {
		return isServerName(name) || name == pgBouncerName || name == upgraderName
	})
	pids, others := h.interlockMakers(), map[string][]int{}
	for _, candidate := range candidates {
		pids = append(pids, candidate.PID)
	}
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		if p, ok := h.postmaster(pid); ok {
			found = append(found, p)
		} else {
			name := h.processName(pid)
			others[name] = append(others[name], pid)
		}
	}
	// Until it sets its title, a new backend looks just like its parent.
	all := slices.Clone(found)
	return slices.DeleteFunc(found, func(child process) bool {
		return slices.ContainsFunc(all, func(p process) bool { return p.pid == child.parent })
	}), others, err
}

// postmaster reads one process, and reports false if it is gone or is anything else.
func (h Host) postmaster(pid int) (process, bool) {
	p := process{pid: pid, args: h.nulList(procPath(pid, "cmdline"))}
	// A backend's title starts with "postgres: ", and a zombie has none.
	if len(p.args) == 0 || strings.Contains(p.args[0], ": ") || !pgconf.ParseCommandLine(p.args[1:]).Server ||
		!isServerName(filepath.Base(p.args[0])) && !slices.Contains(h.interlockMakers(), pid) {
		return p, false
	}
	status := kernel.ReadStatus(h.Root, pid)
	user, known := status.User()
	if !known || len(status["PPid"]) == 0 {
		return p, false
	}
	p.user, p.parent = user, status["PPid"][0]
	p.contained = len(status["NSpid"]) > 1
	p.hugetlb = len(status["HugetlbPages"]) > 0 && status["HugetlbPages"][0] > 0
	p.cwd, _ = h.Root.Readlink(procPath(pid, "cwd"))
	p.exe, _ = h.Root.Readlink(procPath(pid, "exe"))
	p.exe = strings.TrimSuffix(p.exe, " (deleted)") // after a package upgrade
	p.env = h.nulList(procPath(pid, "environ"))
	// Our own probes run in scratch directories.
	return p, !safefile.IsScratch(p.cwd) && !slices.ContainsFunc(p.args, safefile.IsScratch)
}

func (h Host) nulList(path string) []string {
	data, _ := h.Root.ReadFile(path)
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

func (p process) getenv(name string) string {
	for _, entry := range p.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// logFile is the file that the server's own output goes to, or "" for a terminal or a pipe.
// With logging_collector on, only the collector still has it open.
func (h Host) logFile(p process) string {
	children := h.childPIDs(p.pid)
	for _, pid := range append([]int{p.pid}, children[:min(len(children), 3)]...) {
		target, _ := h.Root.Readlink(procPath(pid, "fd/2"))
		if target = strings.TrimSuffix(target, " (deleted)"); filepath.IsAbs(target) &&
			(target == os.DevNull || !strings.HasPrefix(target, "/dev/")) {
			return target
		}
	}
	return ""
}

// child is a process of a server. Its title is such as "postgres: 17/main: walsender alice [local] streaming 0/3000148".
type child struct {
	pid   int
	title string
}

// is reports whether the title names a kind of process, such as "archiver", after any cluster_name.
func (c child) is(kind string) bool { return strings.Contains(c.title+" ", ": "+kind+" ") }

func (h Host) childPIDs(pid int) (children []int) {
	if list, err := h.Root.ReadFile(procPath(pid, fmt.Sprintf("task/%d/children", pid))); err == nil {
		return numbers(strings.Fields(string(list)))
	}
	all, _ := h.processes(isServerName) // not every kernel has that list
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == pid {
			children = append(children, p.PID)
		}
	}
	return children
}

func (h Host) children(postmaster int) (children []child) {
	for _, pid := range h.childPIDs(postmaster) {
		children = append(children, child{pid, strings.TrimSpace(strings.Join(h.nulList(procPath(pid, "cmdline")), " "))})
	}
	return children
}
