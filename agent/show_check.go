package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/agent/cli"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies/check"
)

func showCheck(ctx context.Context, t *tools, r request) report.Result {
	format := r.Check.Format
	out := r.Check.Out
	switch {
	case format != "text" && format != "prometheus":
		return report.Failed(report.Usage(fmt.Errorf("--format: %q is neither text nor prometheus", format)))
	case format == "prometheus" && r.JSON && out == "":
		return report.Failed(report.Usage(errors.New("--json and --format prometheus cannot both go to stdout: add --out")))
	}
	// A failure is published too, or the last good result would stand for ever.
	result := runCheck(ctx, t, r)
	text := result.PluginLine()
	if format == "prometheus" {
		text = result.Metrics(time.Now())
	}
	if out != "" {
		if err := t.root.Put(cli.Absolute(out), []byte(text), 0o644); err != nil {
			return report.Failed(errors.Join(result.Err, err))
		}
		text = result.PluginLine()
	}
	t.out.Raw(text)
	return result
}

func runCheck(ctx context.Context, t *tools, r request) report.Result {
	if err := needRoot(t.root, r.Command); err != nil {
		return unknown(err)
	}
	f, _, err := lookUnlocked(ctx, t, &r)
	if err != nil {
		return unknown(err)
	}
	checkup := check.Run(f, r.Options)
	return report.Result{Plan: checkup.Decision, Host: checkup.Decision, Platform: f.Platform, Check: &checkup}
}

// unknown follows the convention of monitoring plugins, for which every failure is that state.
func unknown(err error) report.Result {
	return report.Result{Err: err, Check: &check.Result{Health: check.Unknown}}
}
