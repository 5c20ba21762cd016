package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
)

const shortestSample, longestSample = 100 * time.Millisecond, 10 * time.Minute

func status(ctx context.Context, t *tools, r request) report.Result {
	sample := r.Status.Sample
	if sample != 0 && (sample < shortestSample || sample > longestSample) {
		return report.Failed(report.Usage(fmt.Errorf("--sample: %s is not between %s and %s", sample, shortestSample,
			longestSample)))
	}
	f, closed, err := lookUnlocked(ctx, t, &r)
	if err != nil {
		return report.Failed(err)
	}
	d, work := check.Status(f, r.Options)
	if sample != 0 {
		t.progress.Begin(fmt.Sprint("watch the servers for ", sample))
	}
	evidence, err := t.observer.Evidence(ctx, f, r.Options.Flags, sample)
	t.endProgress()
	if err != nil {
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
		t.env.Locks.AwaitHooks(patience)
		if f, closed, err = lookOnce(ctx, t, r); err != nil || !f.RunInProgress {
			break
		}
	}
	return f, closed, err
}

func lookOnce(ctx context.Context, t *tools, r *request) (f policies.Facts, closed bool, err error) {
	written := func() (at time.Time) {
		if info, err := t.root.Stat(r.StateDir); err == nil {
			at = info.ModTime()
		}
		return at
	}
	busy := t.env.Locks.InUse()
	before := written()
	past, err := peekHistory(t, r.StateDir)
	if closed = err != nil && report.IDOf(err) == finding.NeedsRoot; closed {
		past = history.Unknown()
		err = nil
	}
	if err == nil {
		r.Options.Policy, err = readLastPolicy(t.root, r.Options.Flags.PolicyFile, past.State.Options)
	}
	if err == nil {
		f, err = look(ctx, t, *r, past, observe.Options{StartCheck: true, Reuse: r.Command == "check", Changes: r.Command == "status"})
	}
	if err == nil && !busy {
		f.HeldBack = foreseeSchedule(ctx, t, *r, past)
	}
	f.RunInProgress = busy || t.env.Locks.InUse() || !written().Equal(before)
	return f, closed, err
}
