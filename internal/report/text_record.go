package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/plan"
)

// Runs shows runs in full, each as a record that can be read without the host at hand.
func (p *Printer) Runs(l *history.Listing) {
	for i, entry := range runs(l) {
		run := l.Shown[i]
		p.styled(bold, "Run %d: %s, %s", run.ID, run.Command, entry.ending(run))
		p.rows(entry.rows())
		if run.Account != nil {
			p.recordedFindings(run)
		}
	}
}

// recordedFindings keeps what was true before a run from being read as its result.
func (p *Printer) recordedFindings(run *history.Run) {
	account := run.Account
	planned := account.Findings.Where(func(f finding.Finding) bool { return !slices.Contains(account.Met, f) })
	if run.Outcome == plan.Applied {
		restarted := func(name string) bool {
			return slices.ContainsFunc(run.Restarts, func(r plan.Restart) bool { return r.Cluster == name })
		}
		planned = planned.Where(func(f finding.Finding) bool { return !f.Symptom() })
		for i, f := range planned {
			planned[i].Fix = ""
			if f.IsWait() && restarted(f.Cluster) {
				planned[i].Severity = finding.Info
				planned[i].Message = "its restart came after a wait for work in progress"
			}
		}
	}
	section := func(title string, findings finding.List) {
		if len(findings) > 0 {
			p.styled(bold, "\n%s", title)
			p.findingLines(findings)
		}
	}
	if account.Host == "" { // an earlier release did not keep the two apart
		section("Noted in its plan, or as it ran:", planned)
		return
	}
	section("Noted in its plan, before it ran:", planned)
	section("Noted as it ran:", account.Met)
}

func (j jsonRun) rows() (rows []row) {
	const layout = time.DateTime + " MST"
	list := func(label string, texts ...string) {
		for _, text := range texts {
			rows = append(rows, row{label, text})
			label = ""
		}
	}
	ended := notRecorded
	noReason := notRecorded
	if j.Ended != nil {
		ended = fmt.Sprintf("%s, after %s", j.Ended.Local().Format(layout), j.Ended.Sub(j.Began))
	}
	if j.User != nil {
		noReason = "none given"
	}
	list("host", valueOr(j.Host, notRecorded))
	list("user", j.who())
	list("reason", valueOr(j.Reason, noReason))
	list("began", j.Began.Local().Format(layout))
	list("ended", ended)
	if j.ErrorID != nil {
		list("error", fmt.Sprintf("%s [%s]", valueOr(j.Error, ""), *j.ErrorID))
	} else if j.Error != nil {
		list("error", *j.Error)
	}
	list("before", serverLines(j.Before)...)
	list("steps", j.Steps...)
	list("undo", j.UndoSteps...)
	list("changes", j.changeLines()...)
	for _, r := range j.Restarts {
		list("restart", restartLines(r)...)
		if proof := r.Proof; proof != nil {
			list("proof", proofLines(*proof)...)
			list("replication", replicationLine(*proof))
		}
	}
	list("after", serverLines(j.After)...)
	if len(j.Steps) > 0 {
		list("page tables", beforeAndAfter(j.PageTablesBefore, j.PageTablesAfter)+" (all processes)")
	}
	return rows
}

func serverLines(servers []plan.Server) (lines []string) {
	for _, s := range servers {
		text := s.Cluster + ": stopped"
		if s.PID != 0 {
			text = fmt.Sprintf("%s: a %s on %s pages, pid %d", s.Cluster, s.Role, s.PageSize, s.PID)
		}
		if s.HugePages != "" {
			text += ", with huge_pages = " + s.HugePages + " in its files"
		}
		lines = append(lines, text)
	}
	return lines
}

func restartLines(r plan.Restart) []string {
	const clock = "15:04:05.000 MST"
	lines := []string{r.Cluster + " was " + cost(r)}
	if r.Began != nil && r.Ended != nil {
		lines = append(lines, fmt.Sprintf("from %s to %s", r.Began.Local().Format(clock), r.Ended.Local().Format(clock)))
	}
	return append(lines, "also activated: "+activated(r), "its page tables: "+beforeAndAfter(r.PageTablesBefore, r.PageTablesAfter))
}

func proofLines(proof plan.Proof) []string {
	lines := []string{fmt.Sprintf("the new postmaster, pid %d, has its shared memory on %s pages", proof.PID, proof.PageSize)}
	if len(proof.Offered) > 0 {
		lines = append(lines, "seen again: "+strings.Join(proof.Offered, ", "))
	}
	if len(proof.Missing) > 0 {
		lines = append(lines, "not seen again: "+strings.Join(proof.Missing, ", "))
	}
	return lines
}

func replicationLine(proof plan.Proof) string {
	if len(proof.Replication) == 0 {
		return "none was seen"
	}
	return "seen again: " + strings.Join(proof.Replication, ", ")
}
