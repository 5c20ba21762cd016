package postgres

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
)

// Work is something in progress that a restart would ruin, or that would stall the stop.
type Work struct {
	ID finding.ID
	// What is a clause for people, such as "a base backup is running (pid 812)". It quotes no user's SQL.
	What string
}

// longWork is the age from which work that rolls back cleanly is worth waiting for. An application's own
// transactions end well before it, so a loaded server gets its restart.
const longWork = 10 * time.Second

// The kinds of work that can be seen in more than one way.
var (
	baseBackup    = Work{finding.BackupRunning, "a base backup is running"}
	sessionBackup = Work{finding.BackupRunning, "a session has started a backup and not stopped it"}
	initialCopy   = Work{finding.WorkRunning, "logical replication is copying a table"}
)

func runningWork(name string) Work { return Work{finding.WorkRunning, name + " is running"} }

// sighting is one process that does a kind of work. What is not known of it is zero.
type sighting struct {
	Work
	pid      int
	database string
	age      time.Duration
}

// serverQuery says whether the role sees other roles' sessions, and whether replay is paused or about to be.
// pg_is_wal_replay_paused is an error on a primary.
const serverQuery = `
select 'server', pg_has_role('pg_read_all_stats', 'usage'), current_setting('track_activities')::bool,
       case when pg_is_in_recovery() then pg_is_wal_replay_paused() else false end`

// work finds what the server is in the middle of, and says what it could not look for. rows is nil without a login.
func (h Host) work(c *Cluster, rows rows) (work []Work, unchecked []string) {
	children := h.children(c.Server.PID)
	has := func(kind string) bool { return slices.ContainsFunc(children, func(p child) bool { return p.is(kind) }) }
	titles := c.Config.Bool("update_process_title", true)
	var seesAll, tracks, paused bool
	for _, row := range rows["server"] {
		seesAll, tracks, paused = row[0] == "t", row[1] == "t", row[2] == "t"
	}

	var seen []sighting
	// From 15 on there are no exclusive backups. A standby's label is that of the backup it was made from.
	if c.Version < 15 && !has("startup") && h.files(c.Instance).Exists(filepath.Join(c.DataDir, "backup_label")) {
		seen = append(seen, sighting{
			Work: Work{finding.BackupRunning, "an exclusive backup is running, until pg_stop_backup() is called"},
		})
	}
	if seesAll {
		found, untracked := readSessions(rows["session"])
		seen, tracks = slices.Concat(seen, readSenders(rows["sender"]), found), tracks && !untracked
	} else {
		seen = append(seen, h.connectedTools(children)...)
		unchecked = append(unchecked, "dumps and restores from other hosts")
		if has("walsender") {
			unchecked = append(unchecked, "replication clients that have stopped confirming")
		}
	}
	if !seesAll || !tracks {
		seen = append(seen, h.titledWork(children)...)
		unchecked = append(unchecked, "backups through "+backupFunction(c.Version), "long write transactions", "long COPY")
		if !titles {
			unchecked = append(unchecked, "index builds and other maintenance")
		}
		if !titles && !seesAll {
			unchecked = append(unchecked, "base backups from other hosts")
		}
	}

	// A restart forgets a pause, whether a function or a recovery target made it. It keeps an apply delay.
	if paused {
		seen = append(seen, sighting{Work: Work{finding.ReplayPaused, "replay is paused, and a restart would resume it"}})
	} else if rows == nil && has("startup") && c.Config.Bool("hot_standby", true) {
		unchecked = append(unchecked, "paused replay")
	}
	if !titles && has("archiver") && c.Config.Value("archive_library", "") != "" {
		unchecked = append(unchecked, "a slow archive library")
	}
	return summarize(append(seen, h.slowArchiver(c, children)...)), unchecked
}

func backupFunction(version int) string {
	if version < 15 {
		return "pg_start_backup"
	}
	return "pg_backup_start"
}

// summarize makes one Work of each kind, which names its oldest process. A process counts for its first kind only.
func summarize(seen []sighting) (work []Work) {
	var kinds []Work
	oldest, count, counted := map[Work]sighting{}, map[Work]int{}, map[int]bool{}
	for _, s := range seen {
		if s.pid != 0 && counted[s.pid] {
			continue
		}
		counted[s.pid] = true
		if count[s.Work]++; count[s.Work] == 1 {
			kinds = append(kinds, s.Work)
		}
		if count[s.Work] == 1 || s.age > oldest[s.Work].age {
			oldest[s.Work] = s
		}
	}
	for _, kind := range kinds {
		work = append(work, Work{kind.ID, kind.What + oldest[kind].details(count[kind]-1)})
	}
	return work
}

func (s sighting) details(others int) string {
	if s.pid == 0 {
		return ""
	}
	parts := []string{fmt.Sprint("pid ", s.pid)}
	if s.database != "" {
		parts = append(parts, fmt.Sprintf("database %q", s.database))
	}
	if s.age >= time.Second {
		parts = append(parts, "for "+s.age.Truncate(time.Second).String())
	}
	if others > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", others))
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

// wholeSeconds reads an age from a row. Null is 0.
func wholeSeconds(text string) time.Duration { return time.Duration(atoi(text)) * time.Second }
