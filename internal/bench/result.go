package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/size"
)

// format is the version of a saved result. New optional fields keep it; anything
// that an older release would misread, or that changes what a figure means, raises it.
const format = 1

// Side is the kind of page that a round runs on.
type Side string

// The sides.
const (
	Small Side = "small"
	Huge  Side = "huge"
)

// Round is one start of the server and one run of pgbench.
type Round struct {
	Side Side `json:"side"`
	// PageSize is what the kernel said of the postmaster's mapping.
	PageSize size.PageSize `json:"page_size_bytes"`
	TPS      float64       `json:"tps"`
	// Latency is the mean, in milliseconds.
	Latency float64 `json:"latency_ms"`
	// MinorFaults is the sum over the clients' backends.
	MinorFaults int64 `json:"minor_faults"`
	// PageTables is the peak of the sum over the server's processes.
	PageTables size.Bytes `json:"page_table_bytes"`
}

// Result is a finished benchmark, and what --save writes.
type Result struct {
	Format   int       `json:"format"`
	Began    time.Time `json:"began"`
	Machine  Machine   `json:"machine"`
	Postgres Version   `json:"postgres"`
	Settings Settings  `json:"settings"`
	// Rounds is in the order in which they ran.
	Rounds []Round `json:"rounds"`
}

// Changes has a Change for each figure.
type Changes struct {
	TPS         Change `json:"tps"`
	Latency     Change `json:"latency_ms"`
	MinorFaults Change `json:"minor_faults"`
	PageTables  Change `json:"page_table_bytes"`
}

// Gain is what huge pages change against small ones.
func (r Result) Gain() Changes { return changes(r.side(Small), r.side(Huge)) }

// PageSize is the one that a side's rounds ran on.
func (r Result) PageSize(side Side) size.PageSize { return r.side(side)[0].PageSize }

func (r Result) side(side Side) (rounds []Round) {
	for _, round := range r.Rounds {
		if round.Side == side {
			rounds = append(rounds, round)
		}
	}
	return rounds
}

func changes(from, to []Round) Changes {
	change := func(figure func(Round) float64) Change {
		spread := func(rounds []Round) Spread {
			var values []float64
			for _, round := range rounds {
				values = append(values, figure(round))
			}
			return spreadOf(values)
		}
		return changeOf(spread(from), spread(to))
	}
	return Changes{
		TPS:         change(func(r Round) float64 { return r.TPS }),
		Latency:     change(func(r Round) float64 { return r.Latency }),
		MinorFaults: change(func(r Round) float64 { return float64(r.MinorFaults) }),
		PageTables:  change(func(r Round) float64 { return float64(r.PageTables) }),
	}
}

// Encode is the content of a saved result.
func (r Result) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}

// Decode reads a saved result, and accepts only one that figures can be computed from.
func Decode(data []byte) (Result, error) {
	var r Result
	// The format goes first: a later one may give any other field another type.
	var head struct{ Format int }
	if json.Unmarshal(data, &head) == nil && head.Format > format {
		return r, fmt.Errorf("it has format %d, and this pghuge reads up to %d: upgrade pghuge", head.Format, format)
	}
	err := json.Unmarshal(data, &r)
	if err == nil {
		err = r.check()
	}
	if err != nil {
		return Result{}, fmt.Errorf("it is not what `pghuge bench --save` writes: %w", err)
	}
	return r, nil
}

func (r Result) check() error {
	s := r.Settings
	switch {
	case r.Format < 1:
		return errors.New("it has no format number")
	case s != s.withDefaults(r.Machine, 1) || s.PageSize < 0:
		return errors.New("its settings are incomplete")
	case len(r.side(Small)) != s.Rounds || len(r.side(Huge)) != s.Rounds || len(r.Rounds) != 2*s.Rounds:
		return fmt.Errorf("it does not have %d rounds on each kind of page", s.Rounds)
	}
	for i, round := range r.Rounds {
		if !round.plausible() {
			return fmt.Errorf("round %d has a figure that is missing or out of range", i+1)
		}
	}
	return s.Check()
}

// plausible keeps out what would divide by zero or overflow in the statistics.
func (r Round) plausible() bool {
	inRange := func(v float64) bool { return v >= 1e-6 && v <= 1e12 }
	readFromProc := r.MinorFaults > 0 && r.PageTables > 0 && r.PageSize > 0
	return inRange(r.TPS) && inRange(r.Latency) && readFromProc
}
