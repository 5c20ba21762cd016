package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/policies"
)

type reportCheck struct {
	State   string `json:"state"`
	Summary string `json:"summary"`

	health policies.Health
}

func newReportCheck(health policies.Health, summary string) *reportCheck {
	return &reportCheck{health.String(), summary, health}
}

func (s *session) checkCommand() *cobra.Command {
	var format, out string
	cmd := s.command("check", "For monitoring: are huge pages in use, and will the next start and boot work?", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			switch {
			case format != "text" && format != "prometheus":
				return usage(fmt.Errorf("--format: %q is neither text nor prometheus", format))
			case format == "prometheus" && s.flags.json && out == "":
				return usage(errors.New("--json and --format prometheus cannot both go to stdout: add --out"))
			}
			// A failure is published too, or the last good result would stand for ever.
			err := s.check(ctx)
			if err != nil {
				s.report.Check = newReportCheck(policies.Unknown, err.Error())
			}
			text := pluginLine(s.report)
			if format == "prometheus" {
				text = metrics(s.report, time.Now())
			}
			if out == "" {
				say(s.out.w, "%s", text)
				return err
			}
			if failed := s.root.Put(absolute(out), []byte(text), 0o644); failed != nil {
				s.report.Check = nil
				return errors.Join(err, failed)
			}
			say(s.out.w, "%s", pluginLine(s.report))
			return err
		})
	cmd.Flags().StringVar(&format, "format", "text", "print `FORMAT`: text, a monitoring plugin's line, or prometheus")
	cmd.Flags().StringVar(&out, "out", "", "write that to `FILE`, whole or not at all")
	return cmd
}

// endCheck is end by the convention of monitoring plugins: there is always a line, and every failure is "unknown".
func (s *session) endCheck(err error) int {
	if err != nil && s.report.Check == nil {
		s.report.Check = newReportCheck(policies.Unknown, err.Error())
		say(newPrinter(s.stdout, s.flags.json).w, "%s", pluginLine(s.report))
	}
	code := s.end(err)
	switch {
	case err != nil:
		return int(policies.Unknown)
	case s.report.Check == nil: // "check" was only an argument
		return code
	}
	return int(s.report.Check.health)
}

func (s *session) check(ctx context.Context) error {
	if err := s.needRoot(); err != nil {
		return err
	}
	if err := s.peekJournal(); err != nil {
		return err
	}
	if err := s.readLastPolicy(); err != nil {
		return err
	}
	f, err := s.observe(ctx, look{rehearse: true})
	if err == nil {
		err = s.checkSelection(f)
	}
	if err != nil {
		return err
	}
	checkup := policies.Check(f, s.options, s.safeguards(f))
	s.report.set(checkup.Decision)
	s.report.Check = newReportCheck(checkup.Health, summarise(checkup))
	for _, c := range checkup.Clusters {
		entry := s.report.cluster(c.DataDir)
		if entry == nil {
			continue
		}
		entry.WouldFail = map[policies.Event]*bool{}
		for _, event := range events {
			// An unmeasured cluster can be known to fail, and not known to work.
			if fails := checkup.Fails(c, event); fails || c.Need.Err == nil || event == policies.Recovery {
				entry.WouldFail[event] = &fails
			} else {
				entry.WouldFail[event] = nil
			}
		}
	}
	return nil
}

var events = []policies.Event{policies.NextStart, policies.Recovery, policies.NextBoot}

func (s *session) safeguards(f policies.Facts) policies.Safeguards {
	guards := policies.Safeguards{
		Hooked: map[string]bool{}, Overcommit: map[size.PageSize]size.Pages{},
		BootService: s.systemd != nil && systemd.Enabled(s.root, "pghuge.service"),
	}
	for _, c := range f.Clusters {
		program := policies.HookProgram(f, c.Unit)
		guards.Hooked[c.Unit] = program != "" && s.root.Exists(program)
	}
	for _, pool := range f.Kernel.Pools {
		guards.Overcommit[pool.Size] = kernel.ReadOvercommit(s.root, pool.Size)
	}
	return guards
}

// summarise says what is wrong, worst first, or else what is right.
func summarise(c policies.Checkup) string {
	const most = 3 // a pager cuts a long line short
	problems := slices.DeleteFunc(slices.Clone(c.Findings), func(f policies.Finding) bool { return f.Severity == policies.Info })
	var parts []string
	for _, f := range problems[:min(len(problems), most)] {
		parts = append(parts, fmt.Sprintf("%s%s [%s]", strings.TrimPrefix(f.Cluster+": ", ": "), f.Message, f.ID))
	}
	if len(problems) > most {
		parts = append(parts, fmt.Sprintf("and %d more, which --json lists", len(problems)-most))
	}
	if parts != nil {
		return strings.Join(parts, "; ")
	}
	huge := slices.DeleteFunc(slices.Clone(c.Clusters), func(c policies.ClusterPlan) bool { return !c.Selected || c.Server == nil || !c.Server.Huge })
	return plural(len(huge), "cluster") + " on huge pages; the next start, a crash recovery and the next boot would work"
}
