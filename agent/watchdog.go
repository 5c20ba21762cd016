package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
)

// forever is the patience of a watchdog: a shutdown that hangs may still end, and the server must then be started.
const forever = 365 * 24 * time.Hour

// watch starts this program again as the watchdog of one outage. Its input is a pipe, which ends when we do.
func (l loop) watch(i postgres.Instance) (dismiss func()) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		l.log.Warn("no watchdog for this restart", "error", err)
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	placed, ended := make(chan error, 1), make(chan error, 1)
	go func() {
		// The program's own path may name another file by now.
		_, err := l.host.Run.Run(ctx, command.Spec{
			Args:    []string{"/proc/self/exe", "watchdog", "--state-dir=" + l.request.stateDir, "--pgdata=" + i.DataDir},
			Timeout: forever, Companion: &command.Companion{Name: "pghuge", Input: input},
			Place: func(pid int) error { placed <- l.leaveCgroup(pid, i); return nil },
		})
		ended <- err
		close(ended)
	}()
	select {
	case err = <-placed:
	case err = <-ended:
	}
	if _ = input.Close(); err != nil {
		l.log.Warn("this restart may have no watchdog", "error", err)
	}
	return func() {
		cancel()
		<-ended
		_ = lifeline.Close()
	}
}

// leaveCgroup takes a process out of our caller's cgroup, which may be killed whole.
func (l loop) leaveCgroup(pid int, i postgres.Instance) error {
	if l.systemd != nil {
		return l.systemd.Adopt(context.Background(), fmt.Sprintf("pghuge-watchdog-%d.scope", pid), pid)
	}
	if server := l.host.Server(i); server != nil {
		return kernel.JoinCgroupOf(l.root, strconv.Itoa(server.PID), pid)
	}
	return nil
}

func (c *commandLine) watchdogCommand() *cobra.Command {
	cmd := c.command("watchdog", "Start a server again, and release its clients, if the run that stopped it dies",
		cobra.NoArgs, watchdog)
	cmd.Hidden = true
	return cmd
}

// watchdog waits for its run to die, and is killed before that if all goes well. It then goes by the journal alone.
func watchdog(ctx context.Context, t *tools, r request) report.Result {
	died := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, t.stdin)
		close(died)
	}()
	select {
	case <-ctx.Done():
		return report.Failed(context.Cause(ctx))
	case <-died:
	}
	for r.yes = true; ; time.Sleep(100 * time.Millisecond) {
		past, err := readHistory(t.root, r.stateDir, false)
		if err != nil {
			return report.Failed(err)
		}
		ours := func(i postgres.Instance) bool { return slices.Contains(r.Options.Flags.PGData, i.DataDir) }
		stopped, down := past.LeftStopped(), false
		if i := slices.IndexFunc(stopped, ours); i >= 0 {
			// No lock is held for this, so that a shutdown which hangs keeps no run from other clusters.
			if err := (&actions.Service{Instance: stopped[i], Timeout: forever}).Control(t.host).AwaitIdle(ctx); err != nil {
				return report.Failed(err)
			}
			down = t.host.Server(stopped[i]) == nil
		}
		if !down && !slices.ContainsFunc(past.Debts, func(d actions.Debt) bool { return ours(d.Instance) }) {
			return report.Result{}
		}
		// Another run that has the lock starts the server too, unless it is `boot` or waits at a prompt.
		if result := startStopped(ctx, t, r); !errors.Is(result.Err, plan.ErrLocked) {
			return result
		}
	}
}

func startStopped(ctx context.Context, t *tools, r request) report.Result {
	release, err := t.host.Locks.Watchdog()
	if err != nil {
		return report.Failed(err)
	}
	defer release()
	return exclusively(ctx, t, r, func(past *history.History) report.Result {
		if r.Options.Policy, err = readLastPolicy(t.root, "", past.State.Options); err != nil {
			r.Options.Policy = policies.Default()
		}
		return settling(ctx, t, past, func() report.Result {
			return loop{t, r, past}.converge(ctx, &goal{
				look: observe.Look{NoLoader: true}, final: true,
				decide: func(f policies.Facts) (policies.Decision, *history.Run, error) {
					steps := policies.Revival(f, r.Request)
					if len(steps) == 0 {
						return policies.Decision{}, nil, nil
					}
					return policies.Decision{Steps: steps, State: f.State}, &history.Run{Role: plan.Refit}, nil
				},
			})
		})
	})
}
