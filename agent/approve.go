package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// refuse ends a run that has blockers. If revive is set, it still starts the servers that an earlier run left stopped.
func (s *session) refuse(ctx context.Context, f policies.Facts, d policies.Decision, revive bool) error {
	blockers := d.Blockers()
	var messages []string
	for _, b := range blockers {
		messages = append(messages, strings.TrimPrefix(b.Cluster+": ", ": ")+b.Message)
	}
	text := strings.Join(messages, "; ")
	if steps := s.revival(f); revive && len(steps) > 0 {
		for i, step := range steps {
			s.announce(i+1, len(steps), false, step.Describe())
			if err := step.Run(ctx, s.host); err != nil {
				s.progress.end()
				return &failure{errorID(blockers[0].ID), exitAttention, fmt.Errorf("refused: %s. An earlier run left a server stopped: %w", text, err)}
			}
		}
		s.progress.end()
	}
	return refusal(errorID(blockers[0].ID), errors.New("refused: "+text))
}

// confirm asks before a change, unless --yes has answered. It reports whether it asked.
func (s *session) confirm(ctx context.Context, yes bool, question string) (asked bool, err error) {
	if yes {
		return false, nil
	}
	if !isTerminal(s.stdin) || s.flags.json {
		return false, refusal(idNotConfirmed, errors.New("nothing was changed: there is no terminal to ask on, so add --yes to go ahead"))
	}
	say(s.stderr, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case text := <-answer:
		if text == "y" || text == "yes" {
			return true, nil
		}
	case <-ctx.Done():
		say(s.stderr, "\n")
	}
	return true, refusal(idNotConfirmed, errors.New("not confirmed: nothing was changed"))
}

// decider observes the host and decides on it.
type decider func(ctx context.Context) (policies.Facts, policies.Decision, error)

// approve shows a decision and has it confirmed. A person may take long over that, so the host is looked at again afterwards.
func (s *session) approve(ctx context.Context, decide decider, how manner) (f policies.Facts, d policies.Decision, err error) {
	if f, d, err = decide(ctx); err != nil {
		return f, d, err
	}
	s.report.set(d)
	s.report.acts = !how.dryRun
	s.out.plan(d, s.name, how.dryRun)
	switch {
	case d.Blocked():
		return f, d, s.refuse(ctx, f, d, !how.dryRun && (how.yes || isTerminal(s.stdin)))
	case len(d.Steps) == 0:
		return f, d, nil
	case how.dryRun:
		s.report.Outcome, s.report.Changed = outcomePlanned, true
		return f, d, nil
	}
	if asked, err := s.confirm(ctx, how.yes, "Go ahead?"); err != nil || !asked {
		return f, d, err
	}
	shown := plan.Fingerprints(d.Steps)
	if f, d, err = decide(ctx); err != nil {
		return f, d, err
	}
	if d.Blocked() {
		return f, d, s.refuse(ctx, f, d, true)
	}
	return f, d, stale(shown, d)
}

// manner is how an apply or a rollback was asked for.
type manner struct{ yes, dryRun bool }

func stale(shown []plan.Fingerprint, d policies.Decision) error {
	if err := plan.Stale(shown, plan.Fingerprints(d.Steps)); err != nil {
		return refusal(idPlanStale, fmt.Errorf("the plan is stale and nothing was changed: %w. Plan again", err))
	}
	return nil
}
