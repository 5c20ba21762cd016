package activity

import (
	"errors"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

const backupGetter = "get_backup_status"

// backupStates is which of a server's processes are between the start and the stop of a non-exclusive backup.
// No view shows that. Each process has it in a variable of its own, which get_backup_status returns.
type backupStates struct {
	running []int
	// unread says why the variable cannot be read.
	unread error
}

func readBackupStates(h machine.Host, c *cluster.Cluster, children []postmaster.Child) (states backupStates) {
	server := proc.Of(h.Root, c.Server.PID)
	variable, err := server.VariableBehind(backupGetter)
	if err != nil {
		return backupStates{unread: err}
	}
	// The postmaster is never in a backup, so this shows whether its children can be read.
	if state, err := server.Value(variable); err != nil {
		return backupStates{unread: err}
	} else if state != 0 {
		return backupStates{unread: errors.New("its program keeps the state of a backup in an unknown way")}
	}
	for _, child := range children {
		process := proc.Of(h.Root, child.PID)
		state, _ := process.Value(variable) // it may have ended
		// Before 15, 1 is an exclusive backup. That stays set when another session stops the backup.
		if state == 0 || state == 1 && c.Version < 15 {
			continue
		}
		// What is in another user's memory must not show, should a child have become a set-user-ID program.
		if uid, _ := process.Owner(); uid == c.Owner.UID {
			states.running = append(states.running, child.PID)
		}
	}
	return states
}

// BackupTest returns a quick way to ask whether a process of the server is in a backup. Where that cannot be read,
// the answer is no, and Read reports each session that may be.
func BackupTest(h machine.Host, postmaster int) func(pid int) bool {
	variable, err := proc.Of(h.Root, postmaster).VariableBehind(backupGetter)
	return func(pid int) bool {
		if err != nil {
			return false
		}
		state, _ := proc.Of(h.Root, pid).Value(variable) // it may have ended
		return state != 0
	}
}

func (b backupStates) sightings() (seen []sighting) {
	for _, pid := range b.running {
		seen = append(seen, sighting{Work: sessionBackup, pid: pid})
	}
	return seen
}
