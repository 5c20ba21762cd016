package sql

import (
	"sync"
	"time"
)

// tooManyConnections is the SQLSTATE of a login for which there is no slot.
const tooManyConnections = "53300"

// backendExit is time for the process of a session that has been closed to give up its slot.
const backendExit = 100 * time.Millisecond

// sessions is shared by the sessions of Run, and held alone by what none of them may disturb.
var sessions sync.RWMutex

// withSlot runs a session. pghuge asks several questions at once, and so may itself have taken a server's last slots.
// A session that gets none therefore tries once more, when the others have ended.
func (l Login) withSlot(session func() error) error {
	err := besideOthers(session)
	if sqlState(err) != tooManyConnections {
		return err
	}
	l.Alone(func() { err = session() })
	return err
}

// Alone does some work at a time when no session of Run has a process on any server.
func (l Login) Alone(work func()) {
	if l.StandIn != nil { // its sessions have no process
		work()
		return
	}
	sessions.Lock()
	defer sessions.Unlock()
	time.Sleep(backendExit)
	work()
}

func besideOthers(session func() error) error {
	sessions.RLock()
	defer sessions.RUnlock()
	return session()
}
