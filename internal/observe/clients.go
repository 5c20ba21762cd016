package observe

import (
	"context"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/policies/config"
)

// poolers asks the host's PgBouncers which of their databases lead to each chosen server.
func (h Observer) poolers(
	ctx context.Context, found cluster.Found, chosen func(*cluster.Cluster) bool,
) map[string]pgbouncer.Survey {
	surveys := map[string]pgbouncer.Survey{}
	for _, c := range found.Clusters {
		if c.Server != nil && chosen(c) && found.PgBouncers != nil {
			surveys[c.DataDir] = pgbouncer.Search{Root: h.Root, PIDs: found.PgBouncers, Postmaster: c.Server.PID}.Look(ctx)
		}
	}
	return surveys
}

func (h Observer) commandErrs(policy config.Policy) (errs []error) {
	for i, words := range [][]string{policy.Before, policy.After} {
		if len(words) == 0 {
			continue
		}
		if _, err := command.Trusted(h.Root, words[0]); err != nil {
			errs = append(errs, fmt.Errorf("cannot run restart.%s: %w", []string{"before", "after"}[i], err))
		}
	}
	return errs
}

// outages leaves out the pauses that have ended with their PgBouncer.
func (h Observer) outages(past *history.History) (records []outage.Record) {
	for _, record := range past.Outages {
		record.Pauses = slices.DeleteFunc(slices.Clone(record.Pauses), func(p pgbouncer.Pause) bool { return !p.Runs(h.Root) })
		records = append(records, record)
	}
	return records
}
