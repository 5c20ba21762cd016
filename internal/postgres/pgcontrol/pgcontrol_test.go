package pgcontrol

import (
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/test/rig"
)

func TestTheSettingsAreThoseThatEachVersionsOwnProgramPrints(t *testing.T) {
	rig.Real(t)
	h := machine.Host{Run: command.Exec{Log: hclog.NewNullLogger()}}
	owner, err := h.LookupUser(t.Context(), "postgres")
	rig.Must(t, err)
	for _, major := range []int{12, 13, rig.DebianMajor(t), 17, 18, 19} {
		c := rig.NewClusterOf(t, major, "wal_level = logical", "track_commit_timestamp = on", "max_connections = 21",
			"max_worker_processes = 5", "max_wal_senders = 4", "max_prepared_transactions = 3", "max_locks_per_transaction = 33")
		c.Start().Stop("fast")
		i := cluster.Instance{DataDir: c.DataDir, BinDir: c.BinDir, Owner: owner}
		file := Read(h, i)
		rig.Equal(t, "an intact file of a server that has stopped", file.Intact && file.State == ShutDown, true)
		printed, err := askProgram(t.Context(), h, i)
		rig.Must(t, err)
		rig.Equal(t, fmt.Sprint("the body of ", major), file.Body, printed)

		// A field that is added in the middle moves all that follow it.
		content := rig.Read(t, c.DataDir+"/"+Path)
		c.Write(Path, content[:100]+"12345678"+content[100:len(content)-8])
		_, err = ReadBody(t.Context(), h, i)
		rig.Equal(t, "a strange layout being unknown", Read(h, i).Foreign && err != nil, true)
	}
}

func TestMain(m *testing.M) { rig.Main(m, "TestTheSettingsAreThoseThatEachVersionsOwnProgramPrints") }
