package activity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

var tableSyncTitle = regexp.MustCompile(`: logical replication (tablesync )?worker for subscription \d+ sync \d+`)

// titledWork finds the work that shows in the titles of the server's processes.
func titledWork(h machine.Host, children []postmaster.Child) (seen []sighting) {
	for _, p := range children {
		if work, onceLong := titleWork(p); work != (cluster.Work{}) && (!onceLong || proc.Of(h.Root, p.PID).Age() >= longWork) {
			seen = append(seen, sighting{Work: work, pid: p.PID})
		}
	}
	return seen
}

// titleWork reads a title, which has the tag of the running command but not its age or options. So any index build may be a
// concurrent one, and onceLong can be held only against the age of the process. A client's COPY is left out: a server
// that is fed by short ones would never get its restart.
func titleWork(c postmaster.Child) (work cluster.Work, onceLong bool) {
	command := c.Command()
	switch {
	case c.Is("walsender") && (strings.Contains(c.Title, " sending backup ") || command == "BASE_BACKUP"):
		return baseBackup, false
	case c.Is("walsender") && command == "COPY", tableSyncTitle.MatchString(c.Title):
		return initialCopy, true
	case command == "CREATE INDEX", command == "REINDEX", command == "DROP INDEX":
		return runningWork(command), false
	case slices.Contains([]string{"VACUUM", "CLUSTER", "REPACK", "ALTER TABLE", "REFRESH MATERIALIZED VIEW"}, command):
		return runningWork(command), true
	}
	return cluster.Work{}, false
}
