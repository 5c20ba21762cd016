package connections

import (
	"context"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

const (
	// loginPatience bounds the wait for logins. It is a small part of the second after which held clients try again.
	loginPatience = 150 * time.Millisecond
	// handshake is time for a client nearby to answer the server's SYN-ACK, and the rest between two looks.
	handshake = 3 * time.Millisecond
)

// awaitLogins lets the connections that got in just before the hold finish their login, in which a shutdown would
// turn them away. earlier are processes that need no look.
func awaitLogins(ctx context.Context, t hold.Target, earlier []int) {
	server := proc.Of(t.Root, t.Server.PID)
	inherited := server.Title()
	settled := map[int]bool{}
	for _, pid := range earlier {
		settled[pid] = true
	}
	for end := time.Now().Add(loginPatience); ctx.Err() == nil && time.Now().Before(end); {
		time.Sleep(handshake)
		// A postmaster that is not asleep may have connections to accept.
		pending := server.Runnable()
		for _, pid := range server.Children() {
			if settled[pid] {
				continue
			}
			child := postmaster.Child{PID: pid, Title: proc.Of(t.Root, pid).Title()}
			// A new process keeps the postmaster's title until it has read the startup packet.
			if child.Title == inherited || logsInOverTCP(child) {
				pending = true
			} else {
				settled[pid] = true
			}
		}
		if !pending {
			return
		}
	}
}

func logsInOverTCP(c postmaster.Child) bool {
	isClient := c.HasPeer() && !c.Is("walsender")
	return isClient && !c.IsSession() && !strings.Contains(c.Title, " [local]")
}
