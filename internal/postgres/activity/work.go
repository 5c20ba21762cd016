package activity

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// longWork is the age from which work that rolls back cleanly is worth waiting for. An application's own
// transactions end well before it, so a loaded server gets its restart.
const longWork = 10 * time.Second

// The kinds of work that can be seen in more than one way.
var (
	baseBackup    = cluster.Work{ID: finding.BackupRunning, What: "a base backup is running"}
	sessionBackup = cluster.Work{ID: finding.BackupRunning, What: "a session has started a backup and not stopped it"}
	dump          = cluster.Work{ID: finding.BackupRunning, What: "a dump is running"}
	initialCopy   = cluster.Work{ID: finding.WorkRunning, What: "logical replication is copying a table"}
)

func runningWork(name string) cluster.Work {
	return cluster.Work{ID: finding.WorkRunning, What: name + " is running"}
}

// sighting is one process that does a kind of work. What is not known of it is zero.
type sighting struct {
	cluster.Work
	pid      int
	database string
	age      time.Duration
}

// serverQuery says whether the role sees other roles' sessions, and whether replay is paused or about to be.
// pg_is_wal_replay_paused is an error on a primary.
const serverQuery = `
select 'server', pg_has_role('pg_read_all_stats', 'usage'), current_setting('track_activities')::bool,
       case when pg_is_in_recovery() then pg_is_wal_replay_paused() else false end`

// view is what a login lets us see of a server.
type view struct {
	loggedIn bool
	// sessions and senders say that those of every role are listed, and statements that each shows what it runs.
	sessions, senders, statements bool
	replayPaused                  bool
	// backupsUnread says that the processes' own state of a backup could not be read.
	backupsUnread bool
}

func readView(said answers, sessions []session) (v view) {
	v.loggedIn = said.server.Err == nil && said.sessions.Err == nil
	for _, row := range said.server.Rows.Of("server") {
		readsAllStats := row[0] == "t"
		v.sessions = readsAllStats && said.sessions.Err == nil
		v.senders = readsAllStats && said.senders.Err == nil
		v.statements = v.sessions && row[1] == "t"
		v.replayPaused = row[2] == "t"
	}
	v.statements = v.statements && !slices.ContainsFunc(sessions, func(s session) bool { return s.state == "disabled" })
	return v
}

func (v view) sight() cluster.Sight {
	switch {
	case v.statements && v.senders:
		return cluster.AllSessions
	case v.loggedIn:
		return cluster.SomeSessions
	}
	return cluster.ProcessesOnly
}

func hasKind(children []postmaster.Child, kind string) bool {
	return slices.ContainsFunc(children, func(p postmaster.Child) bool { return p.Is(kind) })
}

// findWork finds what the server is in the middle of, and says what it could not look for. Each Work's ID says what it
// means for a restart: a work-cut is only named, a work-unknown may prove to be long, and all else is waited for.
func findWork(h machine.Host, c *cluster.Cluster, children []postmaster.Child, said answers) (work []cluster.Work, unchecked []string, sight cluster.Sight) {
	var seen []sighting
	// From 15 on there are no exclusive backups. A standby's label is that of the backup it was made from.
	if c.Version < 15 && !hasKind(children, "startup") && h.Files(c.Instance).Exists(filepath.Join(c.DataDir, "backup_label")) {
		seen = append(seen, sighting{
			Work: cluster.Work{ID: finding.BackupRunning, What: "an exclusive backup is running, until pg_stop_backup() is called"},
		})
	}
	sessions := readSessions(said.sessions.Rows.Of("session"))
	v := readView(said, sessions)
	if v.senders {
		seen = append(seen, readSenders(said.senders.Rows.Of("sender"), walAges(h, c))...)
	}
	j := newJudge(h, c, children)
	v.backupsUnread = j.backups.unread != nil
	seen = append(seen, j.sightings(sessions)...)
	if !v.statements || slices.ContainsFunc(sessions, session.mayBeIdleTool) {
		tools, err := connectedTools(h, children)
		seen = append(seen, tools...)
		if err != nil {
			unchecked = append(unchecked, "dumps and restores on this host")
		}
	}
	if v.sight() != cluster.AllSessions {
		seen = append(seen, titledWork(h, children)...)
	}
	seen = append(seen, j.backups.sightings()...)
	// A restart forgets a pause, whether a function or a recovery target made it. It keeps an apply delay.
	if v.replayPaused {
		seen = append(seen, sighting{Work: cluster.Work{ID: finding.ReplayPaused, What: "replay is paused, and a restart would resume it"}})
	}
	return summarize(seen), append(unchecked, v.blindSpots(c, children)...), v.sight()
}

// blindSpots names the work that neither the view nor the server's processes would show.
func (v view) blindSpots(c *cluster.Cluster, children []postmaster.Child) (unchecked []string) {
	titles := c.Config.Bool("update_process_title", true)
	add := func(hidden bool, work ...string) {
		if hidden {
			unchecked = append(unchecked, work...)
		}
	}
	add(!v.loggedIn, "dumps and restores from other hosts")
	add(!v.senders && hasKind(children, "walsender"), "replication clients that have stopped confirming")
	add(v.backupsUnread && !v.statements, "backups through "+backupFunction(c.Version))
	add(!v.loggedIn, "long write transactions")
	add(!v.loggedIn || !v.statements && !titles, "long COPY")
	add(!v.loggedIn && !titles, "index builds and other maintenance")
	add(!v.senders && !titles && v.backupsUnread, "base backups from other hosts")
	isHotStandby := hasKind(children, "startup") && c.Config.Bool("hot_standby", true)
	add(!v.loggedIn && !v.replayPaused && isHotStandby, "paused replay")
	add(!titles && hasKind(children, "archiver") && c.Config.Value("archive_library", "") != "", "a slow archive library")
	return unchecked
}

func backupFunction(version int) string {
	if version < 15 {
		return "pg_start_backup"
	}
	return "pg_backup_start"
}

// precedence puts what is waited for ahead of what may be, and that ahead of what is only named.
var precedence = map[finding.ID]int{finding.WorkUnknown: 1, finding.WorkCut: 2}

// summarize makes one Work of each kind, which names its oldest process. A process counts for its first kind only.
func summarize(seen []sighting) (work []cluster.Work) {
	slices.SortStableFunc(seen, func(a, b sighting) int { return precedence[a.ID] - precedence[b.ID] })
	var kinds []cluster.Work
	oldest := map[cluster.Work]sighting{}
	count := map[cluster.Work]int{}
	counted := map[int]bool{}
	for _, s := range seen {
		if s.pid != 0 && counted[s.pid] {
			continue
		}
		counted[s.pid] = true
		count[s.Work]++
		if count[s.Work] == 1 {
			kinds = append(kinds, s.Work)
		}
		if count[s.Work] == 1 || s.age > oldest[s.Work].age {
			oldest[s.Work] = s
		}
	}
	for _, kind := range kinds {
		work = append(work, cluster.Work{ID: kind.ID, What: kind.What + oldest[kind].details(count[kind]-1)})
	}
	return work
}

func (s sighting) details(others int) string {
	if s.pid == 0 || s.ID == finding.WorkUnknown {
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
func wholeSeconds(text string) time.Duration { return time.Duration(parse.Int(text)) * time.Second }
