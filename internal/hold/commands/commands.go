// Package commands runs the operator's restart.before and restart.after around an outage.
package commands

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// Commands is the two programs of one outage.
type Commands struct {
	// After is restart.after, and Env the facts that both are given.
	After []string `json:"after,omitempty"`
	Env   []string `json:"env,omitempty"`
}

// AfterName is what --accept takes for a restart.after that is not to be run again.
const AfterName = "restart.after"

const afterFix = "Correct the cause, and `pghuge apply` runs it again. " +
	"If its work was done by hand, run `pghuge apply --accept " + AfterName + "`."

// Stage implements hold.Hold.
func (*Commands) Stage() hold.Stage { return hold.AroundRestart }

// Prepare implements hold.Hold.
func (c *Commands) Prepare(_ context.Context, t hold.Target) error {
	if len(t.Options.Before)+len(t.Options.After) > 0 {
		c.After = t.Options.After
		c.Env = append(postmaster.Environment(t.Host, t.Instance, t.Server), outageVariable+rand.Text())
	}
	return nil
}

// Engage implements hold.Hold.
func (c *Commands) Engage(ctx context.Context, t hold.Target) error {
	err := run(ctx, t, "before", t.Options.Before, c.Env)
	if err != nil {
		endLeftovers(t.Root, c.Env)
	}
	return err
}

// Release implements hold.Hold.
func (c *Commands) Release(ctx context.Context, t hold.Target) hold.Stats {
	if t.BrokeOff {
		endLeftovers(t.Root, c.Env) // or what restart.before has yet to do would come after restart.after
	}
	env := append(slices.Clone(c.Env), fmt.Sprint("PGHUGE_READY=", t.Server != nil))
	if err := run(ctx, t, "after", c.After, env); err != nil {
		// Clients may still be drained, so the hold stays open.
		t.Add(finding.Blocker, finding.CommandFailed, afterFix, "%v", err)
		return hold.Stats{}
	}
	c.Discard()
	return hold.Stats{}
}

// Discard implements hold.Hold.
func (c *Commands) Discard() { *c = Commands{} }

// Open implements hold.Hold.
func (c *Commands) Open() bool { return len(c.After)+len(c.Env) > 0 }

// Unreleased implements hold.Hold.
func (c *Commands) Unreleased(cluster string) (findings finding.List) {
	if len(c.After) > 0 {
		findings.Block(finding.ClientsPaused, cluster, afterFix, "restart.after has failed, or a run that broke off has not run it")
	}
	return findings
}

// run runs restart.before or restart.after. Its arguments can hold a password, so no message has them.
func run(ctx context.Context, t hold.Target, key string, args, env []string) error {
	if len(args) == 0 {
		return nil
	}
	t.Waiting("running restart." + key)
	program, err := command.Trusted(t.Root, args[0])
	if err != nil {
		return fmt.Errorf("cannot run restart.%s: %w", key, err)
	}
	spec := command.Spec{Args: append([]string{program}, args[1:]...), Env: slices.Clone(env), Timeout: t.Timeout}
	if account, err := user.Current(); err == nil {
		spec.Env = append(spec.Env, "HOME="+account.HomeDir)
	}
	result, err := t.Run.Run(ctx, spec)
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it may leave a process behind
		return nil
	}
	text := strings.TrimPrefix(result.Explain(err).Error(), filepath.Base(program)+": ")
	return fmt.Errorf("restart.%s (%s) has failed: %s", key, program, censor.HideArguments(text, args[1:]))
}
