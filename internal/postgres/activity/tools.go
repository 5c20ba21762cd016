package activity

import (
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

const pgBackRest = "pgBackRest [backup]"

var barmanBackup = cluster.Work{ID: finding.BackupRunning, What: "a Barman backup is running"}

// backupTools name the work of a session that is in a backup, by its application name.
var backupTools = map[string]cluster.Work{
	pgBackRest:            {ID: finding.BackupRunning, What: "a pgBackRest backup is running"},
	"barman":              barmanBackup,
	"barman_cloud_backup": barmanBackup,
	"pg_probackup":        dumpTools["pg_probackup"],
}

// dumpTools are the programs that connect only for as long as they back up or restore. Each gives its session its name.
var dumpTools = map[string]cluster.Work{
	"pg_dump":       {ID: finding.BackupRunning, What: "pg_dump is running"},
	"pg_dumpall":    {ID: finding.BackupRunning, What: "pg_dumpall is running"},
	"pg_restore":    runningWork("pg_restore"),
	"pg_basebackup": baseBackup,
	"pg_probackup":  {ID: finding.BackupRunning, What: "pg_probackup is running"},
}

// maintenanceTools send a statement for each table, so they can run for long in statements that are all short.
var maintenanceTools = []string{"vacuumdb", "reindexdb", "clusterdb", "pg_repack"}

// mayBeIdleTool reports whether only its client's process can tell if the session is that of a dump or a restore.
func (s session) mayBeIdleTool() bool { return dumpTools[s.application] != cluster.Work{} }

// connectedTools finds the dump and backup programs of this host whose connection ends in one of the children.
// Their command lines would not tell which server they use, and may hold a password.
func connectedTools(h machine.Host, children []postmaster.Child) (seen []sighting, err error) {
	all, err := proc.List(h.Root)
	tools := all.Matching(func(name string) bool { return dumpTools[name] != cluster.Work{} })
	if len(tools) == 0 {
		return nil, err
	}
	sockets := proc.ReadSockets(h.Root)
	if sockets.Err != nil {
		return nil, sockets.Err
	}
	backends := map[proc.Socket]int{}
	for _, p := range children {
		if !p.HasPeer() {
			continue
		}
		own, _ := proc.Of(h.Root, p.PID).Sockets() // it may have ended
		for _, socket := range own {
			backends[socket] = p.PID
		}
	}
	for _, pid := range tools {
		tool := proc.Of(h.Root, pid)
		work, stillRuns := dumpTools[tool.Name()]
		own, _ := tool.Sockets()
		for _, socket := range own {
			if backend, ours := backends[sockets.Peer(socket)]; ours && stillRuns {
				seen = append(seen, sighting{Work: work, pid: backend, age: proc.Of(h.Root, backend).Age()})
			}
		}
	}
	return seen, nil
}
