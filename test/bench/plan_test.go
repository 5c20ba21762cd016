package bench

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// plans times a few plans, once a first one has shown that they measure the given number of clusters.
func plans(b *testing.B, clusters int) (timings []time.Duration) {
	report := rig.Pghuge(b, "plan").Want(0, "planned")
	rig.Equal(b, "the number of clusters", len(report.Clusters), clusters)
	for _, c := range report.Clusters {
		rig.Equal(b, "the sizing", c.Sizing, "exact")
	}
	for range 7 {
		timings = append(timings, timed(b, exec.Command("pghuge", "plan")))
	}
	return timings
}

func BenchmarkPlan(b *testing.B) {
	rig.Real(b)
	if rig.DebianMajor(b) < 15 {
		rig.Lacks(b, "PostgreSQL 15 or later, for shared_memory_size_in_huge_pages")
	}
	rig.NewCluster(b, "shared_buffers = 1GB").Start()
	// postgres -C fails beside a running server, so it gets a stopped twin, which plan does not find.
	twin := rig.NewCluster(b, "shared_buffers = 1GB")
	plans(b, 1)

	var peakKB int64
	compare(b, 100, 6,
		side{"postgres-C", func() []time.Duration {
			return []time.Duration{timed(b, twin.Command("postgres", "-C", "shared_memory_size_in_huge_pages"))}
		}},
		side{"plan", func() []time.Duration {
			cmd := exec.Command("pghuge", "plan")
			took := timed(b, cmd)
			// This is the largest of pghuge and the programs that it ran, so it can only overstate.
			peakKB = max(peakKB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			return []time.Duration{took}
		}})
	report(b, "peak-MB", float64(peakKB)/1024, 30)
}

// BenchmarkCheck is a check whose inputs have not changed since the last one.
func BenchmarkCheck(b *testing.B) {
	rig.Real(b)
	rig.NewCluster(b).Start()
	twin := rig.NewCluster(b)
	rig.Pghuge(b, "apply", "--yes").Want(0, "applied")
	rig.Pghuge(b, "check").Want(0, "unchanged")
	compare(b, 100, 1,
		side{"postgres-C", func() []time.Duration {
			return []time.Duration{timed(b, twin.Command("postgres", "-C", "shared_memory_size_in_huge_pages"))}
		}},
		side{"check", func() []time.Duration { return []time.Duration{timed(b, exec.Command("pghuge", "check"))} }})
}

func BenchmarkTwentyClusters(b *testing.B) {
	rig.Real(b)
	rig.NewCluster(b).Start()
	others := make([]*rig.Cluster, 19)
	for i := range others {
		others[i] = rig.NewCluster(b)
	}
	compare(b, 4, 12,
		side{"one", func() []time.Duration { return plans(b, 1) }},
		side{"twenty", func() []time.Duration {
			for _, c := range others {
				defer c.Start().Stop("fast")
			}
			return plans(b, 1+len(others))
		}})
}

func BenchmarkFiveThousandProcesses(b *testing.B) {
	rig.Real(b)
	rig.NewCluster(b).Start()
	compare(b, 4, 2,
		side{"quiet", func() []time.Duration { return plans(b, 1) }},
		side{"crowded", func() []time.Duration {
			defer crowd(b, 5000)()
			return plans(b, 1)
		}})
}

// crowd starts idle processes, and returns the function that ends them.
func crowd(b *testing.B, count int) (end func()) {
	processes := func() []string {
		all, _ := filepath.Glob("/proc/[0-9]*")
		return all
	}
	cmd := exec.Command("sh", "-c", `for _ in $(seq "$1"); do sleep 600 & done; echo; wait`, "sh", strconv.Itoa(count))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	ready, err := cmd.StdoutPipe()
	rig.Must(b, err)
	rig.Must(b, cmd.Start())
	end = func() {
		rig.Must(b, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		_ = cmd.Wait() // it was killed
		rig.Await(b, "the crowd has gone", func() bool { return len(processes()) < 50 })
	}
	if _, err := bufio.NewReader(ready).ReadByte(); err != nil || len(processes()) < count {
		end()
		b.Fatalf("cannot start %d processes: raise the limit on them", count)
	}
	// Those that are still starting would compete for the CPUs.
	rig.Await(b, "the crowd is asleep", func() bool {
		return !slices.ContainsFunc(processes(), func(dir string) bool {
			stat, _ := os.ReadFile(dir + "/stat")
			return strings.Contains(string(stat), "(sleep) R") || strings.Contains(string(stat), "(sh) R")
		})
	})
	return end
}
