package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/review"
	"github.com/pghuge/pghuge/policies"
)

// approve asks before a change, unless --yes has answered. A person may take long over that, so it then plans again.
func (l loop) approve(ctx context.Context, g *goal, shown planned) (planned, error) {
	if l.request.Yes || shown.Blocked() || len(shown.Steps) == 0 {
		return shown, nil
	}
	if err := l.ask(ctx); err != nil {
		return shown, report.Refusal(finding.NotConfirmed, err)
	}
	now, err := l.plan(ctx, g)
	if err != nil {
		return shown, err
	}
	return now, stale(review.Of(shown.Decision), now.Decision)
}

func (l loop) ask(ctx context.Context) error {
	if !report.IsTerminal(l.stdin) || l.request.JSON {
		return errors.New("nothing was changed: there is no terminal to ask on, so add --yes to go ahead")
	}
	l.backlog.Wait()
	prompt := report.NewPrinter(l.stderr)
	prompt.Raw("Go ahead? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(l.stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case text := <-answer:
		if text == "y" || text == "yes" {
			return nil
		}
	case <-ctx.Done():
		prompt.Raw("\n")
	}
	return errors.New("not confirmed: nothing was changed")
}

// stale refuses a decision that is not the one that was shown. One with blockers is refused for those.
func stale(shown review.Review, d policies.Decision) error {
	if err := shown.Stale(d); err != nil && !d.Blocked() {
		return report.Refusal(finding.PlanStale,
			fmt.Errorf("the plan is stale and nothing was changed: %w. Plan again", err))
	}
	return nil
}
