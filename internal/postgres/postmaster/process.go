package postmaster

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// IsServerName takes a fork's prefix too, as in edb-postgres.
func IsServerName(name string) bool {
	name = name[strings.LastIndex(name, "-")+1:]
	return name == "postgres" || name == "postmaster"
}

// interlockMakers lists the processes that have made a System V segment like the one with which a postmaster, whatever
// it is called, keeps a second one off its data: private, in use, and as small as its header.
func interlockMakers(h machine.Host) (pids []int) {
	for _, s := range proc.SysVSegments(h.Root) {
		private := s.Key != 0 && s.Mode == 0o600
		onlyHeader := s.Bytes >= 40 && s.Bytes <= 64
		if private && onlyHeader && s.Attached > 0 {
			pids = append(pids, s.Creator)
		}
	}
	return pids
}

// All lists the processes that look like one, whoever owns them.
func All(h machine.Host, all proc.Table) (found []cluster.Postmaster) {
	pids := append(interlockMakers(h), all.Matching(IsServerName)...)
	isFound := map[int]bool{}
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		if p, ok := Read(h, pid); ok {
			found = append(found, p)
			isFound[pid] = true
		}
	}
	// Until it sets its title, a new backend looks just like its parent.
	return slices.DeleteFunc(found, func(p cluster.Postmaster) bool { return isFound[p.Parent] })
}

// Read reads one process, and reports false if it is gone or is anything else.
func Read(h machine.Host, pid int) (cluster.Postmaster, bool) {
	entry := proc.Of(h.Root, pid)
	p := cluster.Postmaster{PID: pid, Args: entry.Args()}
	// A backend's title starts with "postgres: ", and a zombie has none.
	if len(p.Args) == 0 || strings.Contains(p.Args[0], ": ") || !pgconf.ParseCommandLine(p.Args[1:]).Server {
		return p, false
	}
	if !IsServerName(filepath.Base(p.Args[0])) && !slices.Contains(interlockMakers(h), pid) {
		return p, false
	}
	status := entry.Status()
	user, alive := status.User()
	if !alive {
		return p, false
	}
	p.User = user
	p.Parent = status.Parent()
	p.Contained = status.Contained()
	p.TouchedHugePages = status.TouchedHugePages()
	p.Cwd = entry.Cwd()
	p.Exe, _ = entry.Program()
	p.Env = entry.Env()
	// Our own probes run in scratch directories.
	return p, !safefile.IsScratch(p.Cwd) && !slices.ContainsFunc(p.Args, safefile.IsScratch)
}

// LogFile is the file that the server's own output goes to, or "" for a terminal or a pipe.
// With logging_collector on, only the collector still has it open.
func LogFile(h machine.Host, p cluster.Postmaster) string {
	children := proc.Of(h.Root, p.PID).Children()
	for _, pid := range append([]int{p.PID}, children[:min(len(children), 3)]...) {
		target := proc.Of(h.Root, pid).Stderr()
		isTerminal := strings.HasPrefix(target, "/dev/") && target != os.DevNull
		if filepath.IsAbs(target) && !isTerminal {
			return target
		}
	}
	return ""
}

// Signal goes to one of a server's processes, and not to its group, with the owner's rights.
func Signal(ctx context.Context, h machine.Host, i cluster.Instance, name string, pid int) error {
	result, err := h.Run.Run(ctx, i.Command("pg_ctl", "kill", name, strconv.Itoa(pid)))
	return result.Explain(err)
}
