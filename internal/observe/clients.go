package observe

import (
	"context"
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/policies"
)

// poolers asks the host's PgBouncers which of their databases lead to each chosen server.
func (h Host) poolers(
	ctx context.Context, found postgres.Found, chosen func(*postgres.Cluster) bool,
) map[string]pgbouncer.Survey {
	surveys := map[string]pgbouncer.Survey{}
	for _, c := range found.Clusters {
		if c.Server != nil && chosen(c) && found.PgBouncers != nil {
			surveys[c.DataDir] = pgbouncer.Search{Root: h.Root, PIDs: found.PgBouncers, Postmaster: c.Server.PID}.Look(ctx)
		}
	}
	return surveys
}

func (h Host) commandErrs(policy policies.Policy) (errs []error) {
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

// debts leaves out the pauses that have ended with their PgBouncer.
func (h Host) debts(past *history.History) (debts []actions.Debt) {
	for _, d := range past.Debts {
		d.Pauses = slices.DeleteFunc(slices.Clone(d.Pauses), func(p pgbouncer.Pause) bool { return !p.Runs(h.Root) })
		debts = append(debts, d)
	}
	return debts
}
