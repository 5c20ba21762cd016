package host

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// benchRig is a place for tiny benchmarks, on a host whose pool has idle pages.
type benchRig struct {
	t   *testing.T
	dir string
}

// idlePages would be enough for the benchmark, and stand for a stopped cluster's.
const idlePages = 30

func newBenchRig(t *testing.T) benchRig {
	rig.Real(t)
	rig.DebianMajor(t)
	rig.SetPool(t, idlePages)
	dir := rig.Sh(t, `dir=$(mktemp -d /var/tmp/pghuge-XXXXXX); chown postgres "$dir"; echo "$dir"`)
	t.Cleanup(func() { rig.Must(t, os.RemoveAll(dir)) })
	return benchRig{t, dir}
}

func (b benchRig) command(args ...string) *rig.Run {
	return rig.Command(b.t, nil, append([]string{"bench", "--dir", b.dir, "--shared-buffers=16MB", "--clients=2",
		"--rounds=2", "--seconds=1"}, args...)...)
}

// processes counts those that work in the benchmark's directory or connect to it.
func (b benchRig) processes() (count int) {
	all, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range all {
		environment, _ := os.ReadFile(path)
		cwd, _ := os.Readlink(filepath.Dir(path) + "/cwd")
		if strings.Contains(string(environment)+cwd, b.dir) {
			count++
		}
	}
	return count
}

// underWay starts a long benchmark, and returns once its clients run, with the id of the server's System V segment.
func (b benchRig) underWay() (run *rig.Run, segment string) {
	run = b.command("--seconds=100")
	rig.Must(b.t, run.Start())
	b.t.Cleanup(func() { _ = run.Process.Kill() })
	rig.Await(b.t, "the clients run", func() bool {
		all, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range all {
			if args, _ := os.ReadFile(path); strings.Contains(string(args), "--time=100") {
				return true
			}
		}
		return false
	})
	return run, rig.Sh(b.t, `awk 'NR == 7 { print $2 }' "$1"/*/postmaster.pid`, b.dir)
}

func (b benchRig) wantNothingLeft(segment string) {
	b.t.Helper()
	rig.Equal(b.t, "the pool", rig.Pool(b.t), idlePages)
	rig.Equal(b.t, "the number of processes", b.processes(), 0)
	rig.Equal(b.t, "the files", rig.Sh(b.t, `find "$1" /dev/shm /run/pghuge -mindepth 1 -not -name '*.lock'`, b.dir), "")
	rig.Equal(b.t, "the System V segment", rig.Sh(b.t, `awk -v id="$1" '$2 == id' /proc/sysvipc/shm`, segment), "")
}

func TestBenchMeasuresBothSidesAndGates(t *testing.T) {
	b, file := newBenchRig(t), filepath.Join(t.TempDir(), "before.json")
	report := b.command("--save", file).Report().Want(0, "unchanged")
	b.wantNothingLeft("")
	var printed struct {
		Bench struct {
			Rounds []struct {
				PageSize int `json:"page_size_bytes"`
			}
			Gain struct {
				Faults struct {
					Percent float64 `json:"change_percent"`
				} `json:"minor_faults"`
			} `json:"huge_against_small"`
		}
	}
	rig.Must(t, json.Unmarshal([]byte(report.Stdout), &printed))
	rig.Equal(t, "the page sizes", fmt.Sprint(printed.Bench.Rounds),
		fmt.Sprintf("[{%d} {2097152} {2097152} {%[1]d}]", os.Getpagesize()))
	rig.Equal(t, "huge pages faulting less", printed.Bench.Gain.Faults.Percent < 0, true)

	b.command("--compare", file, "--clients=3").Report().Want(1, "refused").
		WantError("not-comparable", "--clients was 2 and is 3")
	// No machine reaches this baseline, however its rounds scatter.
	rig.Sh(t, `sed -i -E 's/"tps": [0-9.]+/"tps": 1e9/' "$1"`, file)
	rig.Pghuge(t, "bench", "--dir", b.dir, "--compare", file).Want(1, "refused").WantError("regression", "on 2MB pages")
	b.wantNothingLeft("")
}

func TestAnInterruptedBenchLeavesNothing(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			b := newBenchRig(t)
			run, segment := b.underWay()
			rig.Equal(t, "the pool having grown", rig.Pool(t) > idlePages, true)
			rig.Equal(t, "the number of clusters that discovery sees", len(plan(t).Clusters), 0)
			apply(t).Want(75, "refused").WantError("locked")
			rig.Must(t, run.Process.Signal(signal))
			run.Report().Want(1, "refused").WantError("interrupted")
			b.wantNothingLeft(segment)
		})
	}
}

func TestTheNextRunClearsAwayAKilledBench(t *testing.T) {
	for name, next := range map[string][]string{"bench": {"bench", "--bindir=/nowhere"}, "apply": {"apply", "--yes"}} {
		t.Run(name, func(t *testing.T) {
			b := newBenchRig(t)
			run, segment := b.underWay()
			run.Kill()
			rig.Await(t, "the server has died with it", func() bool { return b.processes() == 0 })
			rig.Equal(t, "the pool having stayed large", rig.Pool(t) > idlePages, true)
			rig.Pghuge(t, next...)
			b.wantNothingLeft(segment)
		})
	}
}

func TestABenchWhoseServerDiesLeavesNothing(t *testing.T) {
	b := newBenchRig(t)
	run, segment := b.underWay()
	rig.Sh(t, `kill -KILL "$(head -1 "$1"/*/postmaster.pid)"`, b.dir)
	run.Report().Want(1, "refused").WantError("failed", "pgbench")
	b.wantNothingLeft(segment)
}

func TestBenchRefusesBeforeAnyLoad(t *testing.T) {
	b := newBenchRig(t)
	for _, args := range []string{"--rounds=1", "--clients=0", "--shared-buffers=0MB", "--compare=", "--workload=tpcc",
		"--user=root", "--pgdata=/srv", "--save=/nowhere/x", "--tolerance=5"} {
		b.command(args).Report().Want(64, "refused").WantError("usage")
	}
	b.command("--compare=/etc/passwd").Report().WantError("baseline-invalid")
	b.command("--dir=/dev/shm").Report().WantError("bench-unsupported", "in memory")
	b.command("--page-size=8MB").Report().WantError("bench-unsupported", "no pages of 8MB")
	b.command("--scale=1000000").Report().WantError("bench-no-room", "free there")
	rig.Policy(t, "[pool]\nmin_free_memory = \"100TB\"")
	b.command().Report().WantError("bench-no-room", "pool.min_free_memory")
	b.wantNothingLeft("")
}
