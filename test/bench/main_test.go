// Package bench measures what pghuge itself costs. Each figure is a ratio of
// medians whose two sides take turns in one run, so that the machine cancels out.
package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// side is one of two things that are compared. Each call of take gives one or more timings.
type side struct {
	name string
	take func() []time.Duration
}

// compare reports the median of subject over that of base. Who goes first alternates.
func compare(b *testing.B, turns int, target float64, base, subject side) {
	b.Helper()
	sides, timings := [2]side{base, subject}, [2][]time.Duration{}
	for turn := range turns {
		for _, i := range []int{turn % 2, 1 - turn%2} {
			timings[i] = append(timings[i], sides[i].take()...)
		}
	}
	var medians [2]float64
	for i, all := range timings {
		slices.Sort(all)
		medians[i] = milliseconds(median(all))
		b.ReportMetric(medians[i], sides[i].name+"-ms")
		b.Logf("%s: median %.1f ms of %d, from %.1f to %.1f", sides[i].name, medians[i], len(all), milliseconds(all[0]),
			milliseconds(all[len(all)-1]))
	}
	b.ReportMetric(0, "ns/op") // hides the time of the whole benchmark, which says nothing
	report(b, "ratio", medians[1]/medians[0], target)
}

func median[T ~int | ~int64 | ~float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

const noTarget = 0

// report is for a figure whose target is an upper limit.
func report(b *testing.B, unit string, value, target float64) {
	b.Helper()
	if target == noTarget {
		b.ReportMetric(value, unit)
		return
	}
	verdict(b, unit, value, fmt.Sprint(target), value <= target)
}

// verdict does not fail a missed target: on a busy machine that would be chance.
func verdict(b *testing.B, unit string, value float64, target string, met bool) {
	b.Helper()
	b.ReportMetric(value, unit)
	b.Logf("%s %.3g, target %s: %s", unit, value, target, map[bool]string{true: "met", false: "MISSED"}[met])
}

// timed runs a command that must succeed.
func timed(b *testing.B, cmd *exec.Cmd) time.Duration {
	b.Helper()
	began := time.Now()
	out, err := cmd.CombinedOutput()
	took := time.Since(began)
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return took
}
