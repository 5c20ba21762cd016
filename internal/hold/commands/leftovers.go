package commands

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// outageVariable has a value of its own in each outage. All that restart.before starts inherits it.
const outageVariable = "PGHUGE_OUTAGE="

// endLeftovers kills what a restart.before with this environment has left running, and returns once that has ended.
func endLeftovers(root safefile.Root, env []string) {
	at := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, outageVariable) })
	if at < 0 {
		return
	}
	sessions := map[int]bool{}
	// A process may fork while it is being found. One that waits for a disk may outlast the tries, but runs no further.
	for range 50 {
		pids := leftovers(root, env[at], sessions)
		if len(pids) == 0 {
			return
		}
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// leftovers lists the processes that have the mark, and those in the same sessions, which may have dropped it.
// It adds those sessions to the ones that are known.
func leftovers(root safefile.Root, mark string, sessions map[int]bool) (pids []int) {
	all, _ := proc.PIDs(root)
	sessionOf := map[int]int{}
	for _, pid := range all {
		p := proc.Of(root, pid)
		stat, err := p.Stat()
		if err != nil || stat.Zombie() {
			continue
		}
		sessionOf[pid] = stat.Session
		if slices.Contains(p.Env(), mark) {
			sessions[stat.Session] = true
		}
	}
	for pid, session := range sessionOf {
		if sessions[session] && session > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}
