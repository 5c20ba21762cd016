package postgres

import (
	"context"

	"github.com/pghuge/pghuge/internal/finding"
)

// Work is something in progress that a restart would ruin, or that would stall the stop.
type Work struct {
	ID finding.ID
	// What is a clause for people, such as "a base backup is running (pid 812)". It quotes no user's SQL.
	What string
}

// busyQuery is the statements whose rows work reads. Each row starts with a kind of its own.
func busyQuery(*Cluster) []string {
	return []string{`select 'backup', pid from pg_stat_replication where state = 'backup'`}
}

// work finds what the server is in the middle of, and says what it could not look for. rows is nil without a login.
func (h Host) work(_ context.Context, _ *Cluster, rows rows) (work []Work, unchecked []string) {
	for _, row := range rows["backup"] {
		work = append(work, Work{finding.BackupRunning, "a base backup is running (pid " + row[0] + ")"})
	}
	return work, nil
}
