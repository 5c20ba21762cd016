package agent

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/policies"
)

const shortestSample, longestSample = 100 * time.Millisecond, 10 * time.Minute

func (s *session) statusCommand() *cobra.Command {
	var sample time.Duration
	cmd := s.command("status", "Show what each cluster really runs on, and whether it is exposed", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			if sample != 0 && (sample < shortestSample || sample > longestSample) {
				return usage(fmt.Errorf("--sample: %s is not between %s and %s", sample, shortestSample, longestSample))
			}
			return s.status(ctx, sample)
		})
	cmd.Flags().DurationVar(&sample, "sample", 0, "also watch the servers for `TIME`, such as 10s: minor faults, and with perf the CPU in s_lock")
	return cmd
}

func (s *session) status(ctx context.Context, sample time.Duration) error {
	if err := s.readPolicy(); err != nil {
		return err
	}
	// Without root the journal is closed, and status shows what it can.
	s.report.Unseen = []string{}
	if err := s.peekJournal(); err != nil && classify(err).id != idNeedsRoot {
		return err
	} else if err != nil {
		s.report.cannotSee("which clusters pghuge manages: only root can read its journal")
	}
	f, err := s.observe(ctx, look{})
	if err == nil {
		err = s.checkSelection(f)
	}
	if err != nil {
		return err
	}
	d := policies.Decide(f, policies.Request{Options: s.options})
	next := "Nothing to do."
	if d.Blocked() || len(d.Steps) > 0 {
		next = "Next: `sudo pghuge plan` shows what would change."
	}

	d.Steps = nil
	d.Findings = slices.DeleteFunc(d.Findings, func(finding policies.Finding) bool {
		// That we may not measure a cluster is nothing against it.
		return !finding.Describes() || finding.Unmeasured() && slices.ContainsFunc(d.Clusters, func(c policies.ClusterPlan) bool {
			return c.Name == finding.Cluster && closed(c)
		})
	})
	for i, c := range d.Clusters {
		_, managed := s.state.Managed(c.DataDir)
		d.Clusters[i].RestartPending = c.Server != nil && c.Server.Segment.Length > 0 && managed && c.Server.Holds(c.Size) == 0 && !d.RebootRequired
		d.RestartPending = d.RestartPending || d.Clusters[i].RestartPending
	}
	s.report.set(d)
	if err := s.gatherEvidence(ctx, f, d, sample); err != nil {
		return err
	}
	if slices.ContainsFunc(d.Clusters, closed) {
		next = "Next: `sudo pghuge status` sees the rest."
	}
	s.out.status(d, s.report, next)
	return nil
}

// closed reports whether we lack the rights to run a cluster's programs and to read its server's mappings.
func closed(c policies.ClusterPlan) bool { return os.Geteuid() != 0 && os.Geteuid() != c.Owner.UID }
