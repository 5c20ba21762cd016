package postgres

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

var tableSyncTitle = regexp.MustCompile(`: logical replication (tablesync )?worker for subscription \d+ sync \d+`)

// titledWork finds the work that shows in the titles of the server's processes.
func (h Host) titledWork(children []child) (seen []sighting) {
	for _, p := range children {
		if work, onceLong := p.work(); work != (Work{}) && (!onceLong || h.processAge(p.pid) >= longWork) {
			seen = append(seen, sighting{Work: work, pid: p.pid})
		}
	}
	return seen
}

// work reads a title, which has the tag of the running command but not its age or options. So any index build may be a
// concurrent one, and onceLong can be held only against the age of the process. A client's COPY is left out: a server
// that is fed by short ones would never get its restart.
func (c child) work() (work Work, onceLong bool) {
	command := strings.TrimSuffix(strings.TrimPrefix(c.title, peerInTitle.FindString(c.title)), " waiting")
	switch {
	case c.is("walsender") && (strings.Contains(c.title, " sending backup ") || command == "BASE_BACKUP"):
		return baseBackup, false
	case c.is("walsender") && command == "COPY", tableSyncTitle.MatchString(c.title):
		return initialCopy, true
	case command == "CREATE INDEX", command == "REINDEX", command == "DROP INDEX":
		return runningWork(command), false
	case slices.Contains([]string{"VACUUM", "CLUSTER", "ALTER TABLE", "REFRESH MATERIALIZED VIEW"}, command):
		return runningWork(command), true
	}
	return Work{}, false
}

// processAge is 0 for one that has ended.
func (h Host) processAge(pid int) time.Duration {
	proc, err := procfs.NewFS(h.Root.Path("/proc"))
	if err != nil {
		return 0
	}
	p, err := proc.Proc(pid)
	if err != nil {
		return 0
	}
	stat, err := p.Stat()
	if err != nil {
		return 0
	}
	started, err := stat.StartTime()
	if err != nil {
		return 0
	}
	return time.Since(time.UnixMilli(int64(started * 1000)))
}
