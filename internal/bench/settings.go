package bench

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/pghuge/pghuge/internal/size"
)

// Workload is what the clients do.
type Workload string

// The workloads.
const (
	// simpleUpdate is the one with which the Linux 7.0 regression was published.
	simpleUpdate Workload = "simple-update"
	selectOnly   Workload = "select-only"
)

// The published run, which the defaults scale to the host's CPUs.
const (
	publishedCPUs    = 96
	publishedClients = 1024
	publishedBuffers = 120 * size.GB
)

// scaleUnit is the table and index of 100,000 pgbench accounts at fillfactor 90, rounded up.
const scaleUnit = 17 * size.MB

// Settings is what is measured. A zero field has not been chosen yet.
type Settings struct {
	Workload      Workload      `json:"workload"`
	SharedBuffers size.Bytes    `json:"shared_buffers_bytes"`
	Scale         int           `json:"scale"`
	Clients       int           `json:"clients"`
	Seconds       int           `json:"seconds"`
	Rounds        int           `json:"rounds"`
	PageSize      size.PageSize `json:"huge_page_size_bytes"`
}

// Over is s with the fields that it leaves open taken from other.
func (s Settings) Over(other Settings) Settings {
	return Settings{
		Workload: cmp.Or(s.Workload, other.Workload), SharedBuffers: cmp.Or(s.SharedBuffers, other.SharedBuffers),
		Scale: cmp.Or(s.Scale, other.Scale), Clients: cmp.Or(s.Clients, other.Clients),
		Seconds: cmp.Or(s.Seconds, other.Seconds), Rounds: cmp.Or(s.Rounds, other.Rounds),
		PageSize: cmp.Or(s.PageSize, other.PageSize),
	}
}

// withDefaults fills the open fields with what suits a machine.
func (s Settings) withDefaults(m Machine, pageSize size.PageSize) Settings {
	const step = 64 * size.MB
	// The pool and a server on small pages exist side by side, so an eighth of RAM costs a quarter.
	buffers := min(publishedBuffers/publishedCPUs*size.Bytes(m.CPUs), m.RAM/8)
	clients := (publishedClients*m.CPUs + publishedCPUs - 1) / publishedCPUs
	if s.Workload == selectOnly {
		clients = 2 * m.CPUs
	}
	s = s.Over(Settings{Workload: simpleUpdate, SharedBuffers: max(buffers/step, 1) * step, Clients: clients,
		Seconds: 10, Rounds: 5, PageSize: pageSize})
	return s.Over(Settings{Scale: max(int(s.SharedBuffers/scaleUnit), 1)})
}

// Check reports a field that is chosen and out of range.
func (s Settings) Check() error {
	if s.Workload != "" && s.Workload != simpleUpdate && s.Workload != selectOnly {
		return fmt.Errorf("--workload: %q is neither %s nor %s", s.Workload, simpleUpdate, selectOnly)
	}
	if s.SharedBuffers != 0 && s.SharedBuffers < 16*size.MB {
		return errors.New("--shared-buffers is too little to measure: give 16MB or more")
	}
	for _, f := range []struct {
		flag               string
		value, least, most int
	}{
		{"scale", s.Scale, 1, 1_000_000},
		{"clients", s.Clients, 1, 20_000},
		{"seconds", s.Seconds, 1, 86_400},
		{"rounds", s.Rounds, 2, 1000}, // one round has no spread
	} {
		if f.value != 0 && (f.value < f.least || f.value > f.most) {
			return fmt.Errorf("--%s: %d is not between %d and %d", f.flag, f.value, f.least, f.most)
		}
	}
	return nil
}

// walSize is max_wal_size, which is large so that checkpoints are rare.
func (s Settings) walSize() size.Bytes { return max(s.SharedBuffers/2, 256*size.MB) }

// diskNeed allows for the sort that builds the index, for the tables to grow, and for the WAL to overshoot.
func (s Settings) diskNeed() size.Bytes {
	return size.Bytes(s.Scale)*scaleUnit*3/2 + 2*s.walSize() + 64*size.MB
}
