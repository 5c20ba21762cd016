package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
)

// ByPgCtl is pg_ctl, and byCtlCluster Debian's wrapper around it. pghuge runs either as the cluster's owner.
const (
	ByPgCtl      Launcher = "pg_ctl"
	byCtlCluster Launcher = "pg_ctlcluster"
)

// fallbackLog takes the output of a server that used to write to a terminal or a pipe.
const fallbackLog = "/var/log/pghuge-postgres.log"

// pgCtlLauncher runs whatever nothing else does.
type pgCtlLauncher struct{}

func (pgCtlLauncher) claim(_ *discovery, c *Cluster) {
	if c.Launcher == "" && c.Debian != "" {
		c.Launcher = byCtlCluster
	} else if c.Launcher == "" {
		c.Launcher = ByPgCtl
	}
}

func (pgCtlLauncher) runs(*Cluster) bool { return true }

func (pgCtlLauncher) inspect(*discovery, *Cluster) {}

func (pgCtlLauncher) limits(h Host, c *Cluster, pools []kernel.Pool) {
	groups := kernel.Cgroups{"": "/system.slice"} // where its scope will be
	if h.Systemd == nil {
		groups = kernel.ReadCgroups(h.Root, "self")
	}
	c.Limits = groups.Limits(h.Root, pools)
}

func (pgCtlLauncher) abilities(*Cluster) Abilities { return Abilities{StopAndStart: true, Start: true} }

func (pgCtlLauncher) offer(c *Cluster, _ Permit) (o Offer) {
	if c.ByHand {
		o.Findings.Warn(finding.StartedByHand, c.Name,
			"Give it a unit, so that it gets the start hook and starts at boot.",
			"it was started by hand, outside systemd; it will be started again with the same options, in a scope of its own")
	}
	if c.Launcher == ByPgCtl && c.LogFile == "" {
		o.Findings.Note(finding.StartedByHand, c.Name, "",
			"its output goes to a terminal or a pipe; after the restart it goes to %s", fallbackLog)
	}
	return o
}

func (pgCtlLauncher) describe(i Instance, verb string, _ Bounce) (target, action string) {
	return i.Name, verb + " " + i.Name + " with " + string(i.Launcher)
}

func (pgCtlLauncher) job(context.Context, Control) (what string, process bool, err error) {
	return "", false, nil
}

func (pgCtlLauncher) stop(ctx context.Context, c Control, server *Server) error {
	if server == nil {
		return nil
	}
	result, err := c.Run.Run(ctx, command.Spec{
		Args: []string{c.Instance.program("pg_ctl"), "stop", "-m", "fast", "-W"},
		User: &c.Instance.Owner, Env: []string{"PGDATA=" + c.Instance.DataDir, "LC_ALL=C"},
	})
	if err != nil && !c.changesState(true) {
		return result.Explain(err)
	}
	return nil
}

func (pgCtlLauncher) restart(ctx context.Context, c Control, server *Server) (*Server, error) {
	if err := c.stop(ctx, server); err != nil {
		return nil, err
	}
	return c.Instance.launcher().start(ctx, c)
}

func (l pgCtlLauncher) start(ctx context.Context, c Control) (*Server, error) {
	i := c.Instance
	spec := command.Spec{User: &i.Owner, Timeout: c.Timeout, Place: c.place}
	log := c.watchLog(c.files(i), i.LogFile, "")
	c.Waiting("starting up or replaying WAL")
	if i.Launcher == byCtlCluster {
		version, name, _ := strings.Cut(i.Debian, "/")
		spec.Args = []string{"pg_ctlcluster", "--skip-systemctl-redirect", "--", version, name, "start"}
		result, err := c.Run.Run(ctx, spec)
		return c.awaitStart(ctx, log, result.Explain(err))
	}

	// pg_ctl pastes -D and -l into a shell command unescaped, so they take other ways.
	output, err := c.files(i).Append(i.LogFile)
	if err != nil {
		log = c.watchLog(c.Root, fallbackLog, "")
		output, err = c.Root.Append(fallbackLog)
	}
	if err != nil {
		output, err = c.Root.Append(os.DevNull)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	var options []string
	for _, option := range append([]string{"-D", i.Home}, i.Options...) {
		options = append(options, quoted(option))
	}
	seconds := strconv.Itoa(int(c.Timeout.Seconds()) + 60)
	spec.Args = []string{i.program("pg_ctl"), "start", "-s", "-w", "-t", seconds, "-o", strings.Join(options, " ")}
	if i.Program != "" {
		spec.Args = append(spec.Args, "-p", i.program("postgres"))
	}
	spec.Env, spec.Output = append(slices.Clone(i.Env), "PGDATA="+i.Home), output
	return c.awaitStart(ctx, log, l.runUntilLocked(ctx, c, spec))
}

// place gives a new server a scope, since in our caller's cgroup it would end with that login or service.
// It then gives it what the old one had inherited, in place of what we have.
func (c Control) place(pid int) error {
	if c.Systemd != nil {
		if err := c.Systemd.Adopt(context.Background(), fmt.Sprintf("pghuge-postgres-%d.scope", pid), pid); err != nil {
			return err
		}
	}
	if score := c.Instance.OOMScore; score != "" {
		_ = os.WriteFile(c.Root.Path(procPath(pid, "oom_score_adj")), []byte(score), 0) // a container may forbid it
	}
	err := c.Instance.Attributes.Give(c.Root, pid, func(args ...string) error {
		result, err := c.Run.Run(context.Background(), command.Spec{Args: args, User: &c.Instance.Owner})
		return result.Explain(err)
	})
	if err != nil {
		c.Report(finding.Finding{
			ID: finding.StartedByHand, Severity: finding.Warning, Cluster: c.Instance.Name,
			Message: "it could not be given back " + strings.ReplaceAll(err.Error(), "\n", "; "),
			Fix:     "Set that with prlimit, renice or taskset.",
		})
	}
	return nil
}

// runUntilLocked runs pg_ctl only until the postmaster has its lock file, since pg_ctl looks just ten times a second.
func (pgCtlLauncher) runUntilLocked(ctx context.Context, c Control, spec command.Spec) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for ctx.Err() == nil && c.Server(c.Instance) == nil {
			time.Sleep(3 * time.Millisecond)
		}
		cancel() // the postmaster has a session of its own, so this ends pg_ctl alone
	}()
	if _, err := c.Run.Run(ctx, spec); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
