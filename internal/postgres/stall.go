package postgres

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
)

// stallGrace is how long a shutdown may wait for the archiver or for a replication client, while clients are refused.
const stallGrace = 4 * time.Second

// endStalls watches a server's fast shutdown until the function that it returns is called. Such a shutdown waits
// without limit in two places, and each has a way on that loses no WAL and needs no crash recovery.
func (c Control) endStalls(ctx context.Context, server *Server) (stop func()) {
	if server == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan finding.List)
	go func() {
		var findings finding.List
		since, last := time.Now(), ""
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
				continue
			case <-time.After(stallGrace / 16):
			}
			what, signal, pids := c.stall(server.PID)
			if what != last {
				since, last = time.Now(), what
			} else if what != "" && time.Since(since) > stallGrace {
				for _, pid := range pids {
					_, _ = c.Run.Run(ctx, c.Instance.command("pg_ctl", "kill", signal, strconv.Itoa(pid)))
				}
				since = time.Now()
				findings.Warn(finding.StopStalled, c.Instance.Name,
					"Repair that before the next stop. No WAL was lost.", "%s", what)
			}
		}
		done <- findings
	}()
	return func() {
		cancel()
		for _, f := range (<-done).Sorted() {
			c.Report(f)
		}
	}
}

// stall says what a shutdown is waiting for, if it is something that a signal to some processes may end.
func (c Control) stall(postmaster int) (what, signal string, pids []int) {
	if server := c.Server(c.Instance); server == nil || server.PID != postmaster || server.Phase != Stopping {
		return "", "", nil
	}
	children := c.children(postmaster)
	senders := slices.DeleteFunc(slices.Clone(children), func(p child) bool { return !p.is("walsender") })
	switch c.readControlHead(c.Instance).State {
	case shuttingDown:
		return "", "", nil // the checkpoint is being written
	case shutDown, standbyShutDown:
		// A server that hands over the lead must first see its last WAL reach the standbys.
		waits := len(senders) > 0 || slices.ContainsFunc(children, func(p child) bool { return p.is("archiver") })
		if !waits || c.How == Switchover && len(senders) > 0 {
			return "", "", nil
		}
		return "after its shutdown checkpoint the server kept waiting for the archiver or a standby, " +
			"so it was stopped at once; they carry on after the start", "QUIT", []int{postmaster}
	}
	// The checkpoint waits for each sender: a logical one until its client has confirmed all,
	// and a physical one, whose title shows its position, while its client has stopped reading.
	var physical []int
	for _, sender := range senders {
		if strings.Contains(sender.title, " streaming ") {
			physical = append(physical, sender.pid)
		} else {
			pids = append(pids, sender.pid)
		}
	}
	backends := slices.ContainsFunc(children, func(p child) bool {
		return !p.is("walsender") && peerInTitle.MatchString(p.title)
	})
	switch {
	case pids != nil:
		return "the shutdown kept waiting for a logical replication client, so that was disconnected; its slot is kept",
			"TERM", pids
	case physical != nil && !backends && c.How != Switchover:
		return "the shutdown kept waiting before its checkpoint, so the standbys were disconnected; they catch up after the start",
			"TERM", physical
	}
	return "", "", nil
}
