package control

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/archiving"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// A fast shutdown waits without limit for the archiver and for each WAL sender. The archiver is always waited for.
// A sender is ended once nothing has moved for this long, which loses nothing: its client goes on after the start.
const (
	// logicalPatience is for a client that may never confirm what it has read.
	logicalPatience = 10 * time.Second
	// physicalPatience stands in for a wal_sender_timeout that is turned off. One that is set ends a silent standby.
	physicalPatience = 20 * time.Second
)

var (
	turnedOff = regexp.MustCompile(`^0+\s*[a-z]*$`)
	walFile   = regexp.MustCompile(`/[0-9A-F]{24}$`)
)

// shutdown is what a server's fast shutdown is at.
type shutdown struct {
	// checkpointed says that the shutdown checkpoint is written, and checkpointing that it is being written.
	checkpointing, checkpointed bool
	backends, logical, physical []postmaster.Child
	archiver                    archiving.State
}

func (c Control) readShutdown(pid int) shutdown {
	state := pgcontrol.Read(c.Host, c.Instance).State
	children := postmaster.Children(c.Host, pid)
	s := shutdown{
		checkpointing: state == pgcontrol.ShuttingDown, checkpointed: state == pgcontrol.ShutDown || state == pgcontrol.ShutDownInRecovery,
		archiver: archiving.ReadAmong(c.Host, c.Instance, children),
	}
	for _, p := range children {
		switch {
		case p.IsLogicalSender():
			s.logical = append(s.logical, p)
		case p.Is("walsender"):
			s.physical = append(s.physical, p)
		case p.HasPeer():
			s.backends = append(s.backends, p)
		}
	}
	return s
}

// describeSlowShutdown says what a shutdown is waiting for. In its first half second that is not worth the CPU.
func (c Control) describeSlowShutdown(pid int, began time.Time) string {
	if time.Since(began) < time.Second/2 {
		return "shutting down"
	}
	const waits = "shutting down, and waits for "
	switch s := c.readShutdown(pid); {
	case len(s.backends) > 0:
		return fmt.Sprintf("%sa session (pid %d)", waits, s.backends[0].PID)
	case s.checkpointing:
	case len(s.logical) > 0:
		return fmt.Sprintf("%sa logical replication client (pid %d)", waits, s.logical[0].PID)
	case s.checkpointed && s.archiver.Working:
		return waits + "its archiver: " + s.archiver.Describe(postmaster.Snapshot(c.Host, c.Instance))
	case len(s.physical) > 0:
		return fmt.Sprintf("%sa standby (pid %d)", waits, s.physical[0].PID)
	}
	return "shutting down"
}

// endStalls watches a server's fast shutdown until the function that it returns is called.
func (c Control) endStalls(ctx context.Context, server *cluster.Server) (stop func()) {
	if server == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan finding.List)
	go func() { done <- c.watchSenders(ctx, server.PID) }()
	return func() {
		cancel()
		for _, f := range (<-done).Sorted() {
			c.Report(f)
		}
	}
}

func (c Control) watchSenders(ctx context.Context, pid int) (findings finding.List) {
	var last string
	var since time.Time
	newestWAL := map[int]string{}
	for {
		select {
		case <-ctx.Done():
			return findings
		case <-time.After(250 * time.Millisecond):
		}
		wait := c.senderWait(pid)
		if progress := progressOf(c.Host, wait.senders, newestWAL); progress != last {
			last = progress
			since = time.Now()
		}
		if len(wait.senders) == 0 || time.Since(since) < wait.patience {
			continue
		}
		for _, sender := range wait.senders {
			_ = postmaster.Signal(ctx, c.Host, c.Instance, "TERM", sender.PID) // one that stays gets another
		}
		since = time.Now()
		findings.Warn(finding.StopStalled, c.Instance.Name, wait.fix, "%s for %s, so pghuge disconnected it", wait.what,
			wait.patience)
	}
}

// senderWait is a shutdown's wait for WAL senders that may be ended.
type senderWait struct {
	senders   []postmaster.Child
	patience  time.Duration
	what, fix string
}

func (c Control) senderWait(pid int) senderWait {
	server := postmaster.Find(c.Host, c.Instance)
	if server == nil || server.PID != pid || server.Phase != cluster.Stopping {
		return senderWait{}
	}
	s := c.readShutdown(pid)
	switch {
	case len(s.backends) > 0 || s.checkpointing:
		return senderWait{}
	case len(s.logical) > 0:
		return senderWait{s.logical, logicalPatience,
			"the shutdown was waiting for a logical replication client that made no progress",
			"Its slot is kept. Find out why the client does not confirm what it has read."}
	case c.Method == cluster.Switchover: // the next leader must have the last WAL
		return senderWait{}
	case !turnedOff.MatchString(postmaster.Snapshot(c.Host, c.Instance).Config.Value("wal_sender_timeout", "")):
		return senderWait{}
	}
	when := "before its checkpoint"
	if s.checkpointed {
		when = "after its shutdown checkpoint"
	}
	return senderWait{s.physical, physicalPatience, when + " the server was waiting for a standby that made no progress",
		"See that the standby streams again, and why it had stopped reading."}
}

// progressOf changes whenever one of the senders gets further in the WAL, or its client takes more of what was sent.
// One that waits for a logical client opens and reads its last WAL file over and over. So newestWAL keeps, by pid,
// the newest file that each has been seen with.
func progressOf(h machine.Host, senders []postmaster.Child, newestWAL map[int]string) string {
	if len(senders) == 0 {
		return ""
	}
	const keepalives = 4 << 10
	sockets := proc.ReadSockets(h.Root)
	var progress []string
	for _, sender := range senders {
		p := proc.Of(h.Root, sender.PID)
		files, _ := p.OpenFiles() // it may have ended
		for _, file := range files {
			if walFile.MatchString(file) {
				newestWAL[sender.PID] = max(newestWAL[sender.PID], file)
			}
		}
		progress = append(progress, fmt.Sprint(sender.PID, sender.Title, newestWAL[sender.PID]))
		own, _ := p.Sockets()
		for _, socket := range own {
			progress = append(progress, fmt.Sprint(sockets.Unsent(socket)/keepalives))
		}
	}
	return strings.Join(slices.Sorted(slices.Values(progress)), "\n")
}
