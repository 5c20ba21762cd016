package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/pghuge/pghuge/internal/bench"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/size"
)

// Bench is "bench" in the JSON: what --save writes, and what follows from it.
type Bench struct {
	bench.Result
	Gain       bench.Changes     `json:"huge_against_small"`
	Comparison *bench.Comparison `json:"comparison"`
}

// Bench prints both sides of a benchmark.
func (p *Printer) Bench(r Bench) {
	m := r.Machine
	s := r.Settings
	p.Line("%s, %s, %s RAM, PostgreSQL %s", m.System(), plural.Of(m.CPUs, "CPU"), m.RAM, r.Postgres.Full)
	p.Line("%s, %s, scale %d, shared_buffers %s, %d rounds of %d s on each kind of page",
		string(s.Workload), plural.Of(s.Clients, "client"), s.Scale, s.SharedBuffers.Exact(), s.Rounds, s.Seconds)
	small := r.PageSize(bench.Small).String()
	huge := r.PageSize(bench.Huge).String()
	p.changes(r.Gain, small, huge)

	p.Line("")
	if tps := r.Gain.TPS; tps.WithinNoise {
		p.styled(bold, "Throughput on %s and %s pages differs by no more than the noise. More --rounds narrow that.",
			small, huge)
	} else {
		p.styled(bold, "Throughput on %s pages is %.2f times that on %s pages.", huge, tps.To.Mean/tps.From.Mean, small)
	}
	if m.BlursSides() {
		p.styled(yellow, "Transparent huge pages for shared memory are set to %s, so the %s rounds may have had some.",
			*m.SharedTHP, small)
	}
}

// Comparison prints a benchmark beside a saved one.
func (p *Printer) Comparison(r Bench) {
	for _, side := range []bench.Side{bench.Small, bench.Huge} {
		p.Line("")
		p.styled(bold, "On %s pages: %s then, %s now", r.PageSize(side).String(), r.Comparison.Baseline.System(),
			r.Machine.System())
		p.changes(r.Comparison.On(side), "then", "now")
	}
	// A pass is worth only as much as the noise is small.
	const coarse = 10
	switch noise := max(r.Comparison.Small.TPS.Noise, r.Comparison.Huge.TPS.Noise); {
	case len(r.Comparison.Regressed) > 0:
	case noise > coarse:
		p.Line("")
		p.styled(yellow, "No regression shows, but the noise would hide a fall of %.0f%%. Run both with more --rounds, on a quiet host.", min(noise, 100))
	default:
		p.Line("")
		p.styled(green, "No regression: throughput has not fallen by more than %.1f%%, the noise or the tolerance.",
			max(noise, r.Comparison.Tolerance))
	}
}

// changes prints a pair of bars for each figure.
func (p *Printer) changes(c bench.Changes, from, to string) {
	const width = 24
	count := func(v float64) string { return fmt.Sprintf("%.0f", v) }
	p.Line("")
	p.styled(faint, "%-18s %*s %11s ± %s", "", width, "", "mean", "standard deviation")
	for _, row := range []struct {
		name   string
		change bench.Change
		format func(float64) string
		// rising says that more is better.
		rising bool
	}{
		{"TPS", c.TPS, count, true},
		{"latency", c.Latency, func(v float64) string { return fmt.Sprintf("%.3f ms", v) }, false},
		{"minor faults", c.MinorFaults, count, false},
		{"page tables", c.PageTables, func(v float64) string { return fmt.Sprintf("%.1f MiB", v/float64(size.MB)) },
			false},
	} {
		change := row.change
		cells := func(s bench.Spread) string {
			return fmt.Sprintf("%s %11s ± %-9s", bar(s.Mean/max(change.From.Mean, change.To.Mean), width, " "),
				row.format(s.Mean), row.format(s.StdDev))
		}
		verdict := fmt.Sprintf("%+.1f%% (noise ±%.1f%%)", change.Percent, change.Noise)
		colour := red
		if change.WithinNoise {
			verdict = fmt.Sprintf("%+.1f%%, within the noise (±%.1f%%)", change.Percent, change.Noise)
			colour = plain
		} else if change.Percent > 0 == row.rising {
			colour = green
		}
		p.Line("%-12s %5s %s", row.name, from, strings.TrimRight(cells(change.From), " "))
		p.styled(colour, "%-12s %5s %s %s", "", to, cells(change.To), verdict)
	}
}

// bar draws a share from 0 to 1. Any share above 0 shows.
func bar(share float64, width int, rest string) string {
	filled := int(math.Round(share * float64(width)))
	if share > 0 {
		filled = max(filled, 1)
	}
	return strings.Repeat("█", filled) + strings.Repeat(rest, width-filled)
}
