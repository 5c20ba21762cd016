package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies"
)

const shortestSample, longestSample = 100 * time.Millisecond, 10 * time.Minute

func (c *commandLine) statusCommand() *cobra.Command {
	var sample time.Duration
	cmd := c.command("status", "Show what each cluster really runs on, and whether it is exposed", cobra.NoArgs,
		func(ctx context.Context, t *tools, r request) report.Result { return status(ctx, t, r, sample) })
	cmd.Flags().DurationVar(&sample, "sample", 0,
		"also watch the servers for `TIME`, such as 10s: minor faults, and with perf the CPU in s_lock")
	return cmd
}

func status(ctx context.Context, t *tools, r request, sample time.Duration) report.Result {
	if sample != 0 && (sample < shortestSample || sample > longestSample) {
		return report.Failed(report.Usage(fmt.Errorf("--sample: %s is not between %s and %s", sample, shortestSample,
			longestSample)))
	}
	f, closed, err := lookUnlocked(ctx, t, &r)
	if err != nil {
		return report.Failed(err)
	}
	d, work := policies.Status(f, r.Options)
	if sample != 0 {
		t.progress.Begin(fmt.Sprint("watch the servers for ", sample))
	}
	evidence, err := t.observer.Evidence(ctx, f, r.Options.Flags, sample)
	if t.progress.End(); err != nil {
		return report.Failed(err)
	}
	if closed {
		evidence.Unseen = append(evidence.Unseen, "which clusters pghuge manages: only root can read its journal")
	}
	result := report.Result{Plan: d, Host: d, Platform: f.Platform, Evidence: evidence}
	t.out.Status(result, work)
	return result
}

// lookUnlocked observes for status and check, which another run may be changing the host beside.
// It gives the request its policy, and reports whether the journal is closed to this user.
func lookUnlocked(ctx context.Context, t *tools, r *request) (f policies.Facts, closed bool, err error) {
	// systemd fires timers together, so a check that gave way to the refit timer's run would do so every time.
	patience, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for range 2 {
		t.host.Locks.AwaitHooks(patience)
		if f, closed, err = lookOnce(ctx, t, r); err != nil || !f.RunInProgress {
			break
		}
	}
	return f, closed, err
}

func lookOnce(ctx context.Context, t *tools, r *request) (f policies.Facts, closed bool, err error) {
	written := func() (at time.Time) {
		if info, err := t.root.Stat(r.stateDir); err == nil {
			at = info.ModTime()
		}
		return at
	}
	busy, before := t.host.Locks.InUse(), written()
	past, err := peekHistory(t, r.stateDir)
	if closed = err != nil && report.IDOf(err) == finding.NeedsRoot; closed {
		past, err = history.Unknown(), nil
	}
	if err == nil {
		r.Options.Policy, err = readLastPolicy(t.root, r.Options.Flags.PolicyFile, past.State.Options)
	}
	if err == nil {
		f, err = look(ctx, t, *r, past, observe.Look{Rehearse: true, Reuse: r.command == "check"})
	}
	f.RunInProgress = busy || t.host.Locks.InUse() || !written().Equal(before)
	return f, closed, err
}
