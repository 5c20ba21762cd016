package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/plan"
)

type reportRun struct {
	ID         int       `json:"id"`
	Command    string    `json:"command"`
	Began      time.Time `json:"began"`
	Outcome    string    `json:"outcome"`
	RolledBack bool      `json:"rolled_back"`
	Error      *string   `json:"error"`
	Steps      []string  `json:"steps"`
}

func (s *session) historyCommand() *cobra.Command {
	return s.command("history", "List past runs and how they ended", cobra.NoArgs, func(context.Context, []string) error {
		if err := s.peekJournal(); err != nil {
			return err
		}
		if s.report.Runs = []reportRun{}; len(s.journal.Runs) == 0 {
			s.out.line("No runs yet.")
		}
		for _, run := range s.journal.Runs {
			entry := reportRun{
				ID: run.ID, Command: run.Command, Began: run.Began, Outcome: string(run.Outcome),
				RolledBack: s.journal.RolledBack(run), Error: orNull(run.Error), Steps: []string{},
			}
			for _, record := range run.Steps {
				if record.Status != plan.Pending {
					entry.Steps = append(entry.Steps, record.Summary)
				}
			}
			s.report.Runs = append(s.report.Runs, entry)
			s.out.run(entry, run)
		}
		return nil
	})
}

func (p *printer) run(entry reportRun, run *journalRun) {
	outcome := strings.ReplaceAll(entry.Outcome, "_", " ")
	switch {
	case entry.RolledBack:
		outcome += ", later rolled back"
	case len(run.Undoes) > 0:
		outcome += " (undoes " + strings.Trim(fmt.Sprint(run.Undoes), "[]") + ")"
	}
	if run.Owed && run.Outcome == plan.Applied {
		outcome += ", with work left for later"
	}
	p.styled(bold, "%3d  %s  %-8s  %s", run.ID, run.Began.Local().Format(time.DateTime), run.Command, outcome)
	for _, step := range entry.Steps {
		p.line("     %s", step)
	}
	if run.Error != "" {
		p.styled(red, "     %s", run.Error)
	}
}
