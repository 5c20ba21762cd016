package host

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// evidence is what status adds to the report.
type evidence struct {
	Host     struct{ CPUs int }
	Unseen   []string
	Clusters []struct {
		MaxConnections *int `json:"max_connections"`
		Activity       struct {
			Connections int
			PageTables  int64 `json:"page_tables_bytes"`
			Sample      *struct {
				MinorFaults int64    `json:"minor_faults"`
				SpinShare   *float64 `json:"s_lock_cpu_share"`
			}
		}
	}
}

func decoded[T any](t *testing.T, r rig.Report) (value T) {
	t.Helper()
	rig.Must(t, json.Unmarshal([]byte(r.Want(0, "unchanged").Stdout), &value))
	return value
}

func TestStatusShowsItsEvidenceAndWhatItCouldNotSee(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "max_connections = 20")
	c.Start("-D", c.DataDir) // all that tells another user which cluster a server runs
	for _, command := range []string{"status", "plan", "check"} {
		rig.Equal(t, "the verdict of "+command, rig.Pghuge(t, command).Cluster(c.DataDir).Verdict, "low_risk")
	}
	// Each round of the loop allocates afresh, so the backend both computes and faults.
	client := c.Command("psql", "-c", "do $$ begin loop perform md5(repeat('x', 40000000)); end loop; end $$")
	rig.Must(t, client.Start())
	t.Cleanup(func() { _, _ = client.Process.Kill(), client.Wait() })
	rig.Await(t, "the client is counted", func() bool {
		return decoded[evidence](t, rig.Pghuge(t, "status")).Clusters[0].Activity.Connections == 1
	})

	var seen evidence
	rig.Await(t, "a sample has faults", func() bool {
		seen = decoded[evidence](t, rig.Pghuge(t, "status", "--sample", "1s"))
		return seen.Clusters[0].Activity.Sample.MinorFaults > 0
	})
	cluster := seen.Clusters[0]
	rig.Equal(t, "max_connections", *cluster.MaxConnections, 20)
	rig.Equal(t, "having page tables and CPUs", cluster.Activity.PageTables > 0 && seen.Host.CPUs > 0, true)
	explained := slices.ContainsFunc(seen.Unseen, func(what string) bool { return strings.Contains(what, "s_lock") })
	rig.Equal(t, "having a share of s_lock, or else a reason", cluster.Activity.Sample.SpinShare != nil, !explained)
	if exec.Command("perf", "record", "-e", "cpu-clock:u", "-N", "-o", t.TempDir()+"/data", "true").
		Run() == nil && explained {
		t.Errorf("perf works here, and status says %q", seen.Unseen)
	}

	report := rig.Command(t, []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}, "status",
		"--pgdata", c.DataDir).Report()
	seen = decoded[evidence](t, report)
	rig.Equal(t, "the connections, without root", seen.Clusters[0].Activity.Connections, 1)
	rig.Equal(t, "max_connections, without root", seen.Clusters[0].MaxConnections, nil)
	rig.Equal(t, "naming what it could not see", strings.Contains(strings.Join(seen.Unseen, "\n"), c.DataDir), true)
	rig.Equal(t, "blaming the cluster for that", report.Has("sizing-failed"), false)
}

func TestSizeSaysWhatARealClusterWouldNeed(t *testing.T) {
	type sized struct {
		Size struct {
			Sizing string
			Bytes  int64 `json:"shared_memory_bytes"`
		}
	}
	for _, major := range []int{12, 13, 15, 17, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, major, "shared_buffers = 120GB", "max_connections = 1024", "wal_buffers = 64MB")
			ask := func(binDir string) sized {
				return decoded[sized](t, rig.Pghuge(t, "size", "--shared-buffers", "120GB", "--connections", "1024",
					"--set", "wal_buffers=64MB", "--bindir", binDir))
			}
			need := rig.Pghuge(t, "status", "--pgdata", c.DataDir, "--bindir", c.BinDir).Cluster(c.DataDir).SharedMemory
			exact, estimate := ask(c.BinDir).Size, ask("/nowhere").Size
			rig.Equal(t, "the sizings", exact.Sizing+" "+estimate.Sizing, "exact estimate")
			rig.Equal(t, "the segment", exact.Bytes, need)
			rig.Equal(t, "the estimate being enough", estimate.Bytes >= need, true)
		})
	}
}
