package postgres

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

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
}

func procPath(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// postmasters lists the processes that look like one, whoever owns them.
func (h Host) postmasters() ([]process, error) {
	proc, err := os.Open(h.Root.Path("/proc"))
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	defer func() { _ = proc.Close() }()
	names, err := proc.Readdirnames(-1)
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	var found []process
	for _, pid := range candidates(int(proc.Fd()), numbers(names)) {
		if p, ok := h.postmaster(pid); ok {
			found = append(found, p)
		}
	}
	// Until it sets its title, a new backend looks just like its parent.
	all := slices.Clone(found)
	return slices.DeleteFunc(found, func(child process) bool {
		return slices.ContainsFunc(all, func(p process) bool { return p.pid == child.parent })
	}), nil
}

// candidates keeps the processes that have the server's name, in order. The
// time goes on system calls, so a crowded host's list is shared among the CPUs.
func candidates(proc int, pids []int) []int {
	const leastShare = 256
	shares := slices.Collect(slices.Chunk(pids, max(len(pids)/runtime.GOMAXPROCS(0)+1, leastShare)))
	var group sync.WaitGroup
	for i := range shares {
		group.Go(func() {
			shares[i] = slices.DeleteFunc(shares[i], func(pid int) bool { return !calledPostgres(proc, pid) })
		})
	}
	group.Wait()
	return slices.Concat(shares...)
}

// calledPostgres runs for every process on the host, so it makes as few system calls as it can.
func calledPostgres(proc, pid int) bool {
	fd, err := unix.Openat(proc, strconv.Itoa(pid)+"/comm", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	var buffer [16]byte
	n, _ := unix.Read(fd, buffer[:])
	_ = unix.Close(fd)
	name := string(buffer[:max(n, 0)])
	return name == "postgres\n" || name == "postmaster\n"
}

// postmaster reads one process, and reports false if it is gone or is anything else.
func (h Host) postmaster(pid int) (process, bool) {
	p := process{pid: pid, args: h.nulList(procPath(pid, "cmdline"))}
	// A backend's title starts with "postgres: ", and a zombie has none.
	if len(p.args) == 0 || strings.HasPrefix(p.args[0], "postgres:") ||
		!strings.HasPrefix(filepath.Base(p.args[0]), "post") || !pgconf.ParseCommandLine(p.args[1:]).Server {
		return p, false
	}
	status := map[string][]int{}
	for line := range strings.Lines(h.Root.Text(procPath(pid, "status"))) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = numbers(strings.Fields(value))
	}
	if len(status["Uid"]) == 0 || len(status["Gid"]) == 0 || len(status["PPid"]) == 0 {
		return p, false
	}
	p.user = safefile.User{UID: status["Uid"][0], GID: status["Gid"][0], Groups: status["Groups"]}
	p.parent = status["PPid"][0]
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
	children := numbers(strings.Fields(h.Root.Text(procPath(p.pid, fmt.Sprintf("task/%d/children", p.pid)))))
	for _, pid := range append([]int{p.pid}, children[:min(len(children), 3)]...) {
		target, _ := h.Root.Readlink(procPath(pid, "fd/2"))
		if target = strings.TrimSuffix(target, " (deleted)"); filepath.IsAbs(target) && (target == os.DevNull || !strings.HasPrefix(target, "/dev/")) {
			return target
		}
	}
	return ""
}

// supervisor names a program that starts the server again, or fails over, when someone else stops it.
func (h Host) supervisor(p process, service string) string {
	parent := h.Root.Text(procPath(p.parent, "comm"))
	if slices.Contains([]string{"runsv", "supervisord", "s6-supervise", "supervise", "pg_autoctl", "stolon-keeper"}, parent) {
		return parent
	}
	if service == "pacemaker.service" {
		return "pacemaker"
	}
	return ""
}
