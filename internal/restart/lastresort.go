package restart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/pgctl"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// start tries twice where nothing else is left to try, and then with the values that the server was running with.
func (s *sequence) start(ctx context.Context, o *openOutage) (*cluster.Server, error) {
	server, err := s.control.Start(ctx)
	if !startFailed(err) || !s.step.LastResort {
		return server, err
	}
	server, err = s.control.Start(ctx)
	if !startFailed(err) || postmaster.Find(s.host, s.instance) != nil {
		return server, err
	}

	server, again := pgctl.StartWith(ctx, s.control, s.step.Overrides)
	if again != nil {
		return nil, fmt.Errorf("%w; with the values that it was running with: %w", err, again)
	}
	o.activated = nil // the overrides hold the pending settings back
	with := "as it was before"
	if len(s.step.Overrides) > 0 {
		with = "with its earlier " + strings.Join(slices.Sorted(maps.Keys(s.step.Overrides)), ", ")
	}
	s.findings.Block(finding.LastResort, s.instance.Name,
		"Correct the cause, then stop it with pg_ctl and start it in the usual way.",
		"%v. As a last resort pg_ctl has started it %s", err, with)
	return server, nil
}

// startFailed is false for a server that is only slow.
func startFailed(err error) bool { return err != nil && !errors.Is(err, control.ErrStillBusy) }
