package startcheck

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
)

// recovers reports whether the next start is a standby's or an archive recovery.
func (s *nextStart) recovers() bool { return s.has("standby.signal") || s.has("recovery.signal") }

// checkRole finds the files and settings with which the server would give up, or come back as something else.
func (s *nextStart) checkRole(ctx context.Context) {
	if s.Patroni != nil {
		return // it writes and removes these files itself before each start
	}
	if s.has("recovery.conf") {
		s.fail("%s exists, and PostgreSQL 12 and later do not start beside that file: remove it", s.path("recovery.conf"))
	}
	// pg_control was read first, and a promotion removes the signal file before it writes that.
	primary := s.up() && s.control.State == pgcontrol.InProduction
	standby := s.up() && s.control.State == pgcontrol.InArchiveRecovery
	signal := "recovery.signal"
	if s.has("standby.signal") {
		signal = "standby.signal"
	}
	switch recovers := s.has(signal); {
	case primary && recovers:
		s.fail("it is a primary, and %s would start it in recovery", s.path(signal))
	case standby && !recovers && s.staysInRecovery(ctx):
		s.fail("it is a standby, and without %s it would start as a primary", s.path("standby.signal"))
	case recovers && signal == "recovery.signal" && s.Config.Value("restore_command", "") == "":
		s.fail("%s needs a restore_command, and none is set", s.path(signal))
	}
	// Up to 14 that file marks an exclusive backup, and a primary puts it aside as it stops.
	readsLabel := standby || primary && s.Version >= 15
	if readsLabel && s.has("backup_label") {
		s.fail("%s would make it recover from the start of an old backup", s.path("backup_label"))
	}
	if standby && s.Server.Phase == "ready" && !s.Config.Bool("hot_standby", true) {
		s.fail("it would take no connections, with %s", s.setting("hot_standby", "off"))
	}
	trigger := s.Config.Value("promote_trigger_file", "")
	triggered := trigger != "" && s.files.Exists(cluster.InDir(s.DataDir, trigger))
	if standby && triggered && s.staysInRecovery(ctx) {
		s.fail("it would be promoted: the file of %s exists", s.setting("promote_trigger_file", trigger))
	}
}

// staysInRecovery waits out a promotion that is under way, which looks the same for a moment.
func (s *nextStart) staysInRecovery(ctx context.Context) bool {
	time.Sleep(500 * time.Millisecond)
	control, _ := pgcontrol.ReadBody(ctx, s.host.Host, s.Instance) // without an answer, no promotion was seen
	return !control.Known() || control.State == pgcontrol.InArchiveRecovery
}

// lowestDefaults are those of the tested versions. max_locks_per_transaction has 128 from 19.
var lowestDefaults = map[string]int64{
	"max_connections": 100, "max_worker_processes": 8, "max_wal_senders": 10, "max_locks_per_transaction": 64,
}

// checkStandbyLimits holds a hot standby to its primary's settings, which pg_control records.
func (s *nextStart) checkStandbyLimits(context.Context) {
	// Patroni raises them itself.
	if !s.recovers() || !s.Config.Bool("hot_standby", true) || s.Patroni != nil {
		return
	}
	primarys := s.control.Limits()
	for _, name := range cluster.StandbyLimits {
		least := int64(primarys[name])
		// Defaults have only ever risen, so one that seems too low is worth a question to the binary.
		if s.Config.Int(name, lowestDefaults[name]) >= least {
			continue
		}
		if own := s.Config.Exact(name, least); own < least {
			s.fail("it is a standby, and %s is below its primary's %d", s.setting(name, own), least)
		}
	}
}

// checkRestoreCommand finds a program that the shell cannot run, which is fatal, unlike a file that is not archived.
// A standby that streams has no need to run it, and so does not notice.
func (s *nextStart) checkRestoreCommand(context.Context) {
	if words := s.plainWords("restore_command"); s.recovers() && len(words) > 0 && s.lacks(words[0], unix.X_OK) {
		line, _ := s.Config.Lookup("restore_command")
		s.fail("restore_command (%s) names %s, which %s cannot run", s.Where(line), words[0], s.Owner.Name)
	}
}

// checkTimeline finds a target timeline that does not exist, or that the server's own WAL does not lead to.
func (s *nextStart) checkTimeline(context.Context) {
	c := s.control
	goesByControl := s.recovers() && c.Timeline != 0 && !s.has("backup_label")
	if !goesByControl || s.Patroni != nil {
		return
	}
	history := func(timeline uint32) string { return fmt.Sprintf("pg_wal/%08X.history", timeline) }
	value := s.Config.Value("recovery_target_timeline", "latest")
	target := max(c.Timeline, c.ConsistentTimeline)
	if n, err := strconv.ParseUint(value, 0, 32); err == nil {
		target = uint32(n)
	} else if value == "latest" {
		for s.has(history(target + 1)) {
			target++
		}
	} else if value != "current" {
		target = 0 // as the server reads a word that is no number
	}
	switch setting := s.setting("recovery_target_timeline", value); {
	case target == c.Timeline && value != strconv.Itoa(int(target)):
	case target != 1 && !s.has(history(target)):
		if s.Config.Value("restore_command", "") != "" && target != 0 {
			s.cannotCheck("whether the archive has its recovery_target_timeline")
		} else if value != "latest" && value != "current" {
			s.fail("%s names a timeline that does not exist: there is no %s", setting, s.path(history(target)))
		}
	default:
		at := func(p pgcontrol.LSN) uint32 { return timelineAt(s.files.Text(s.path(history(target))), target, p) }
		if at(c.Checkpoint) != c.Timeline || c.Consistent != 0 && at(c.Consistent-1) != c.ConsistentTimeline {
			s.fail("%s leads to timeline %d, which does not contain the %s that it has replayed on timeline %d",
				setting, target, max(c.Checkpoint, c.Consistent), max(c.Timeline, c.ConsistentTimeline))
		}
	}
}

// timelineAt is the timeline of a position, by the history file of timeline last. A line has a timeline and its end.
func timelineAt(history string, last uint32, position pgcontrol.LSN) uint32 {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0][0] != '#' {
			if end, ok := pgcontrol.ParseLSN(fields[1]); ok && position < end {
				return uint32(parse.Int(fields[0]))
			}
		}
	}
	return last
}
