// Package connections makes new TCP connections to a server wait while it restarts.
package connections

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/firewall"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// Connections is the hold of one outage. One that cannot be had is a finding, and the restart goes on.
type Connections struct {
	// FirewallTable is the name of the nftables table.
	FirewallTable string `json:"firewall_table,omitempty"`

	listeners []netip.AddrPort
	// earlier are the postmaster's children from before the hold.
	earlier []int
	// lease is nil but in the process that has engaged the hold.
	lease *lease
}

// NotHeld is the finding for a hold that cannot be had.
func NotHeld(cluster string, why error) finding.Finding {
	var one finding.List
	one.Warn(finding.ConnectionsNotHeld, cluster, "Correct that, or set restart.hold_connections = false.",
		"new TCP connections cannot be held, so they are refused during its restart: %v", why)
	return one[0]
}

// Stage implements hold.Hold.
func (*Connections) Stage() hold.Stage { return hold.AroundOutage }

// Prepare implements hold.Hold. A host in a directory has no network of its own, so nothing is held there.
func (c *Connections) Prepare(ctx context.Context, t hold.Target) error {
	c.Discard()
	if !t.Options.HoldConnections || t.Root.Dir != "" {
		return nil
	}
	listeners, err := listenersOf(ctx, t)
	if err == nil && len(listeners) > 0 {
		err = firewall.Load()
	}
	if err != nil {
		t.Report(NotHeld(t.Instance.Name, err))
		return nil
	}
	if len(listeners) > 0 {
		// A frozen run keeps its table, so no name is used twice.
		c.FirewallTable = fmt.Sprintf("pghuge_%d_%s", t.Server.Port, strings.ToLower(rand.Text()[:8]))
		c.listeners = listeners
		c.earlier = proc.Of(t.Root, t.Server.PID).Children()
	}
	return nil
}

// Engage implements hold.Hold.
func (c *Connections) Engage(ctx context.Context, t hold.Target) error {
	if !c.Open() || c.lease != nil {
		return nil
	}
	table, err := firewall.Create(t.Root, t.Server.PID, c.FirewallTable, c.listeners)
	if err == nil {
		c.lease, err = beginLease(table, t)
	}
	if err != nil {
		t.Report(NotHeld(t.Instance.Name, err))
		c.Discard()
		return nil
	}
	awaitLogins(ctx, t, c.earlier)
	return nil
}

// isWatched reports whether a program that runs as the server's owner has to see the server's state at every moment.
func isWatched(t hold.Target) bool {
	return t.Instance.Launcher == cluster.ByPatroni || t.Options.Repmgr != nil
}

// Release implements hold.Hold. A table that cannot be deleted holds nobody once its lease is over.
func (c *Connections) Release(_ context.Context, t hold.Target) (stats hold.Stats) {
	switch {
	case c.lease != nil:
		if early := c.lease.end(); early != nil {
			t.Add(finding.Info, finding.ConnectionsNotHeld, "", "new TCP connections were held for only a part of its outage: %v", early)
		}
		stats.Clients = c.lease.dropped
	case c.Open() && t.Root.Dir == "":
		var pid int
		if server := postmaster.Find(t.Host, t.Instance); server != nil {
			pid = server.PID
		}
		_ = firewall.Remove(t.Root, pid, c.FirewallTable)
	}
	c.Discard()
	return stats
}

// Discard implements hold.Hold.
func (c *Connections) Discard() { *c = Connections{} }

// Open implements hold.Hold.
func (c *Connections) Open() bool { return c.FirewallTable != "" }

// Unreleased implements hold.Hold. The kernel has lifted the hold by itself.
func (*Connections) Unreleased(string) finding.List { return nil }
