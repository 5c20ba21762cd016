package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/policies"
)

func (c *commandLine) checkCommand() *cobra.Command {
	var format, out string
	cmd := c.command("check", "For monitoring: are huge pages in use, and will the next start and boot work?",
		cobra.NoArgs,
		func(ctx context.Context, t *tools, r request) report.Result {
			switch {
			case format != "text" && format != "prometheus":
				return report.Failed(report.Usage(fmt.Errorf("--format: %q is neither text nor prometheus", format)))
			case format == "prometheus" && r.json && out == "":
				return report.Failed(report.Usage(errors.New("--json and --format prometheus cannot both go to stdout: add --out")))
			}
			// A failure is published too, or the last good result would stand for ever.
			result := check(ctx, t, r)
			text := result.PluginLine()
			if format == "prometheus" {
				text = result.Metrics(time.Now())
			}
			if out != "" {
				if err := t.root.Put(absolute(out), []byte(text), 0o644); err != nil {
					return report.Failed(errors.Join(result.Err, err))
				}
				text = result.PluginLine()
			}
			t.out.Raw(text)
			return result
		})
	cmd.Flags().StringVar(&format, "format", "text", "print `FORMAT`: text, a monitoring plugin's line, or prometheus")
	cmd.Flags().StringVar(&out, "out", "", "write that to `FILE`, whole or not at all")
	return cmd
}

func check(ctx context.Context, t *tools, r request) report.Result {
	if err := needRoot(t.root, r.command); err != nil {
		return unknown(err)
	}
	f, _, err := lookUnlocked(ctx, t, &r)
	if err != nil {
		return unknown(err)
	}
	checkup := policies.Check(f, r.Options, f.Safeguards)
	return report.Result{Plan: checkup.Decision, Host: checkup.Decision, Platform: f.Platform, Check: &checkup}
}

// unknown follows the convention of monitoring plugins, for which every failure is that state.
func unknown(err error) report.Result {
	return report.Result{Err: err, Check: &policies.Checkup{Health: policies.Unknown}}
}
