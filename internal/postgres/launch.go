package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/systemd"
)

// FallbackLog takes the output of a server that used to write to a terminal or a pipe.
const FallbackLog = "/var/log/pghuge-postgres.log"

// launch has the cluster's launcher start it, and waits for the result.
func (c Control) launch(ctx context.Context, verb systemd.Verb) (*Server, error) {
	newLog := c.watchLog()
	var launchErr error
	if c.Instance.Launcher == BySystemd {
		if state, err := c.Systemd.State(ctx, c.Instance.Unit); err == nil && state.NeedsReload {
			_ = c.Systemd.Reload(ctx) // the start is worth trying either way
		}
		if err := c.Systemd.Queue(ctx, verb, c.Instance.Unit); err != nil {
			return nil, err
		}
	} else {
		launchErr = c.spawn(ctx)
	}
	// The launcher's own verdict counts for little: it gives up on a long recovery, and Debian's unit ignores it.
	server, err := c.settle(ctx)
	if server != nil || err != nil {
		return server, err
	}
	if text := complaint(newLog(ctx)); text != "" {
		return nil, fmt.Errorf("the server did not start: %s", text)
	}
	if launchErr != nil {
		return nil, fmt.Errorf("the server did not start: %s", Redact(launchErr.Error()))
	}
	return nil, errors.New("the server did not start, and its log does not say why")
}

// spawn runs pg_ctlcluster or pg_ctl as the owner.
func (c Control) spawn(ctx context.Context) error {
	i := c.Instance
	spec := command.Spec{User: &i.Owner, Timeout: c.Timeout, Place: func(pid int) error {
		if i.OOMScore != "" {
			_ = os.WriteFile(procPath(pid, "oom_score_adj"), []byte(i.OOMScore), 0) // a container may forbid it
		}
		if c.Systemd == nil {
			return nil
		}
		// In our caller's cgroup the server would end with that login or service.
		return c.Systemd.Adopt(ctx, fmt.Sprintf("pghuge-postgres-%d.scope", pid), pid)
	}}
	c.Waiting("starting up or replaying WAL")
	if i.Launcher == byCtlCluster {
		version, name, _ := strings.Cut(i.Debian, "/")
		spec.Args = []string{"pg_ctlcluster", "--skip-systemctl-redirect", "--", version, name, "start"}
		result, err := c.Run.Run(ctx, spec)
		return result.Explain(err)
	}

	// pg_ctl pastes -D and -l into a shell command unescaped, so they take other ways.
	log, err := c.files(i).Append(i.LogFile)
	if err != nil {
		log, err = c.Root.Append(FallbackLog)
	}
	if err != nil {
		log, err = c.Root.Append(os.DevNull)
	}
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	var options []string
	for _, option := range append([]string{"-D", i.Home}, i.Options...) {
		options = append(options, "'"+strings.ReplaceAll(option, "'", `'\''`)+"'")
	}
	spec.Args = []string{i.program("pg_ctl"), "start", "-s", "-w", "-t", strconv.Itoa(int(c.Timeout.Seconds()) + 60), "-o", strings.Join(options, " ")}
	spec.Env, spec.Output = append(append([]string(nil), i.Env...), "PGDATA="+i.Home), log
	return c.untilUp(ctx, spec)
}

// untilUp runs pg_ctl only until the postmaster has its lock file, since pg_ctl looks just ten times a second.
func (c Control) untilUp(ctx context.Context, spec command.Spec) error {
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

// watchLog returns a function that reads what the server has logged since.
func (c Control) watchLog() func(context.Context) string {
	files, path := c.files(c.Instance), c.Instance.LogFile
	if c.Instance.Launcher == ByPgCtl && path == "" {
		files, path = c.Root, FallbackLog
	}
	var offset int64
	if info, err := files.Stat(path); err == nil {
		offset = info.Size()
	}
	since := time.Now()
	return func(ctx context.Context) string {
		const most = 64 << 10
		var log []byte
		if f, err := files.Open(path); err == nil {
			if end, err := f.Seek(0, io.SeekEnd); err == nil {
				log, _ = io.ReadAll(io.NewSectionReader(f, max(offset, end-most), most))
			}
			_ = f.Close()
		}
		unit := map[Launcher]string{BySystemd: c.Instance.Unit, ByPatroni: "patroni*"}[c.Instance.Launcher]
		if unit == "" || complaint(string(log)) != "" {
			return string(log)
		}
		journal, _ := c.Run.Run(ctx, command.Spec{Args: []string{
			"journalctl", "--unit=" + unit, "--since=@" + strconv.FormatInt(since.Unix(), 10), "--output=cat", "--lines=200", "--no-pager",
		}})
		return journal.Stdout
	}
}
