package bench

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// lineCounter keeps the output out of this process, whose size a child's peak memory starts from.
type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(strings.Count(string(text), "\n"))
	return len(text), nil
}

// BenchmarkReport has a file for each of 10,000 hosts, made from the real status of a host with two clusters.
func BenchmarkReport(b *testing.B) {
	const hosts, clusters = 10_000, 2
	rig.Real(b)
	for range clusters {
		rig.NewCluster(b).Start()
	}
	var status map[string]any
	rig.Must(b, json.Unmarshal([]byte(rig.Pghuge(b, "status").Want(0, "unchanged").Stdout), &status))
	dir, verdicts := b.TempDir(), []string{"protected", "exposed", "low_risk", "exposed_after_upgrade", "unknown"}
	var files []string
	for i := range hosts {
		name := fmt.Sprintf("db%d.example.org", i*7919%hosts)
		status["hostname"], status["time"] = name, time.Now().Add(-time.Duration(i*31%hosts)*time.Minute)
		for j, cluster := range status["clusters"].([]any) {
			cluster.(map[string]any)["verdict"] = verdicts[(i+j)%len(verdicts)]
		}
		content, err := json.MarshalIndent(status, "", "  ")
		rig.Must(b, err)
		files = append(files, name+".json")
		rig.Write(b, dir+"/"+files[i], string(content))
	}

	for _, format := range [][2]string{{"text", "--format=text"}, {"csv", "--format=csv"}, {"json", "--json"}} {
		var seconds []float64
		var peakKB int64
		for range 5 {
			var lines lineCounter
			cmd := exec.Command("pghuge", append([]string{"report", format[1]}, files...)...)
			cmd.Dir, cmd.Stdout = dir, &lines
			began := time.Now()
			rig.Must(b, cmd.Run())
			seconds = append(seconds, time.Since(began).Seconds())
			peakKB = max(peakKB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			rig.Equal(b, "a line for each cluster", lines > hosts*clusters, true)
		}
		report(b, format[0]+"-s", median(seconds), 2)
		report(b, format[0]+"-peak-MB", float64(peakKB)/1024, 100)
	}
	b.ReportMetric(0, "ns/op")
}
