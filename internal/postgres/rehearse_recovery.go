package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// recovers reports whether the next start is a standby's or an archive recovery.
func (s *nextStart) recovers() bool { return s.has("standby.signal") || s.has("recovery.signal") }

// checkRole finds the files and settings with which the server would give up, or come back as something else.
func (s *nextStart) checkRole(context.Context) {
	if s.Patroni != nil {
		return // it writes and removes these files itself before each start
	}
	if s.has("recovery.conf") {
		s.fail("%s exists, and PostgreSQL 12 and later do not start beside that file: remove it", s.path("recovery.conf"))
	}
	// pg_control was read first, and a promotion removes the signal file before it writes that.
	primary, standby := s.up() && s.control.State == inProduction, s.up() && s.control.State == inArchiveRecovery
	signal := "recovery.signal"
	if s.has("standby.signal") {
		signal = "standby.signal"
	}
	switch recovers := s.has(signal); {
	case primary && recovers:
		s.fail("it is a primary, and %s would start it in recovery", s.path(signal))
	case standby && !recovers && s.staysInRecovery():
		s.fail("it is a standby, and without %s it would start as a primary", s.path("standby.signal"))
	case recovers && signal == "recovery.signal" && s.Config.Value("restore_command", "") == "":
		s.fail("%s needs a restore_command, and none is set", s.path(signal))
	}
	// Up to 14 that file marks an exclusive backup, and a primary puts it aside as it stops.
	if s.has("backup_label") && (standby || primary && s.Version >= 15) {
		s.fail("%s would make it recover from the start of an old backup", s.path("backup_label"))
	}
	if standby && s.Server.Phase == "ready" && !s.Config.Bool("hot_standby", true) {
		s.fail("it would take no connections, with %s", s.setting("hot_standby", "off"))
	}
	if trigger := s.Config.Value("promote_trigger_file", ""); standby && trigger != "" &&
		s.files.Exists(inDir(s.DataDir, trigger)) && s.staysInRecovery() {
		s.fail("it would be promoted: the file of %s exists", s.setting("promote_trigger_file", trigger))
	}
}

// staysInRecovery waits out a promotion that is under way, which looks the same for a moment.
func (s *nextStart) staysInRecovery() bool {
	time.Sleep(500 * time.Millisecond)
	return s.readPositions().State == inArchiveRecovery
}

// checkStandbyLimits holds a hot standby to its primary's settings, which pg_control records.
func (s *nextStart) checkStandbyLimits(context.Context) {
	// Patroni raises them itself.
	if !s.recovers() || !s.Config.Bool("hot_standby", true) || s.Patroni != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(StandbyLimits)) {
		if own, least := s.Config.Int(name, StandbyLimits[name]), s.control.limits()[name]; own < int64(least) {
			s.fail("it is a standby, and %s is below its primary's %d", s.setting(name, own), least)
		}
	}
}

// checkRestoreCommand finds a program that the shell cannot run, which is fatal, unlike a file that is not archived.
// A standby that streams has no need to run it, and so does not notice.
func (s *nextStart) checkRestoreCommand(context.Context) {
	if words := s.plainWords("restore_command"); s.recovers() && len(words) > 0 && s.lacks(words[0], unix.X_OK) {
		s.fail("restore_command names %s, which %s cannot run", words[0], s.Owner.Name)
	}
}

// checkTimeline finds a target timeline that does not exist, or that the server's own WAL does not lead to.
func (s *nextStart) checkTimeline(context.Context) {
	c := s.control
	if !s.recovers() || c.Timeline == 0 || s.has("backup_label") || s.Patroni != nil {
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
		at := func(p walPosition) uint32 { return timelineAt(s.files.Text(s.path(history(target))), target, p) }
		if at(c.Checkpoint) != c.Timeline || c.Consistent != 0 && at(c.Consistent-1) != c.ConsistentTimeline {
			s.fail("%s leads to timeline %d, which does not contain the %s that it has replayed on timeline %d",
				setting, target, max(c.Checkpoint, c.Consistent), max(c.Timeline, c.ConsistentTimeline))
		}
	}
}

// timelineAt is the timeline of a position, by the history file of timeline last. A line has a timeline and its end.
func timelineAt(history string, last uint32, position walPosition) uint32 {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0][0] != '#' {
			if end, ok := parseWALPosition(fields[1]); ok && position < end {
				return uint32(atoi(fields[0]))
			}
		}
	}
	return last
}
