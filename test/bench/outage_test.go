package bench

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// dirtying is how long the load runs before each restart.
const dirtying = 6 * time.Second

// scale is pgbench's, at which the accounts nearly fill the buffers.
const scale = 55

// onDisk starts a cluster with 1GB of buffers and pgbench's tables.
func onDisk(b *testing.B) *rig.Cluster {
	rig.Real(b)
	// Checkpoints are far apart, as on a server that is tuned for writing.
	c := rig.NewCluster(b, "shared_buffers = 1GB", "max_wal_size = 4GB", "checkpoint_timeout = 30min",
		"synchronous_commit = off")
	moveToDisk(b, c)
	c.Start()
	rig.Must(b, c.Run("pgbench", "--initialize", "--quiet", "--fillfactor=90", fmt.Sprint("--scale=", scale)))
	return c
}

func BenchmarkOutage(b *testing.B) {
	c := onDisk(b)
	c.SQL("create table heartbeat as select 0 as beats")
	c.Restart()

	compare(b, 5, 0.35,
		side{"restart", func() []time.Duration {
			return outage(b, c, c.Command("pg_ctl", "restart", "-m", "fast", "-l", c.Log))
		}},
		side{"apply", func() []time.Duration {
			timing := outage(b, c, exec.Command("pghuge", "apply", "--yes"))
			c.WantHuge(true)
			rig.Pghuge(b, "rollback", "--yes").Want(0, "applied")
			c.WantHuge(false)
			return timing
		}})
}

// moveToDisk takes a cluster out of the sandbox's memory, where a checkpoint costs next to nothing.
func moveToDisk(b *testing.B, c *rig.Cluster) {
	dir, err := os.MkdirTemp("/var/tmp", "pghuge-outage-")
	rig.Must(b, err)
	rig.Sh(b, `cp -a "$1/." "$2"`, c.DataDir, dir)
	// The cluster's own cleanup stops the server and deletes this directory.
	c.DataDir, c.Config = dir, dir+"/postgresql.conf"
	rig.Must(b, c.Run("pg_resetwal", "--wal-segsize=16", dir))
	c.Set("min_wal_size = 80MB")
}

// outage runs a command that restarts the server under write load, and returns the longest that a client went
// without a commit.
func outage(b *testing.B, c *rig.Cluster, restart *exec.Cmd) []time.Duration {
	load := c.Command("pgbench", "--builtin=simple-update", "--protocol=prepared", "--no-vacuum",
		"--client=4", "--time=120")
	rig.Must(b, load.Start())
	defer func() {
		_ = load.Process.Kill() // the restart has usually ended it
		_ = load.Wait()
	}()
	time.Sleep(dirtying)

	before := c.PID()
	wait := longestWait(b, func() { timed(b, restart) }, c)
	rig.Equal(b, "the server having restarted", c.PID() != before, true)
	return wait
}
