package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/journal"

	"github.com/pghuge/pghuge/internal/history"
)

// The ids of the entries at a run's start and at its end. People's queries hold them, so they never change.
const (
	beganMessage = "5d0c7a3e9b6f4c1e8a27f4d1c03b96e2"
	endedMessage = "b81f26c4d7a94e539c60e5a8f2d7143b"
)

// Entry is a run as the system journal takes it.
type Entry struct {
	Message  string
	Priority journal.Priority
	Fields   map[string]string
}

// EntryOf leaves out the fields that the run has no value for. Its id is one of those if it could not be stored.
func EntryOf(run *history.Run) Entry {
	j := runOf(run)
	// Our own units keep nothing below a notice.
	e := Entry{Priority: journal.PriNotice, Fields: map[string]string{
		"SYSLOG_IDENTIFIER": "pghuge", "MESSAGE_ID": beganMessage,
	}}
	add := func(name string, values ...string) {
		if text := strings.Join(values, "; "); text != "" {
			e.Fields["PGHUGE_"+name] = printable(text)
		}
	}
	record, _ := json.Marshal(j) // it is plain data
	e.Fields["PGHUGE_RECORD"] = string(record)
	add("RUN", valueOr(orNull(j.ID), ""))
	add("COMMAND", j.Command)
	add("OUTCOME", string(j.Outcome))
	add("USER", valueOr(j.User, ""))
	add("UNIT", valueOr(j.Unit, ""))
	add("REASON", valueOr(j.Reason, ""))
	add("BEGAN", j.Began.Format(time.RFC3339))
	add("ERROR", valueOr(j.Error, ""))
	add("ERROR_ID", valueOr(j.ErrorID, ""))
	add("CHANGES", j.changeLines()...)
	var ids []string
	for _, f := range j.Findings {
		ids = append(ids, string(f.ID))
	}
	add("FINDINGS", ids...)
	add("PAGE_TABLES_BEFORE_BYTES", valueOr((*int64)(j.PageTablesBefore), ""))
	add("PAGE_TABLES_AFTER_BYTES", valueOr((*int64)(j.PageTablesAfter), ""))

	var clusters, costs, settings []string
	longest := 0.0
	held := 0
	allBack := true
	for _, r := range j.Restarts {
		clusters = append(clusters, r.Cluster)
		costs = append(costs, r.Cluster+" was "+cost(r))
		settings = append(settings, r.Cluster+": "+activated(r))
		held += r.ClientsHeld
		allBack = allBack && r.OutageSeconds != nil
		if allBack {
			longest = max(longest, *r.OutageSeconds)
		}
	}
	if len(clusters) > 0 {
		add("RESTARTED", clusters...)
		add("ACTIVATED", settings...)
		add("CLIENTS_HELD", fmt.Sprint(held))
		if allBack {
			add("OUTAGE_SECONDS", fmt.Sprintf("%.3f", longest))
		}
	}

	ending := "began"
	if j.Ended != nil {
		add("ENDED", j.Ended.Format(time.RFC3339))
		e.Fields["MESSAGE_ID"] = endedMessage
		ending = j.ending(run)
	}
	switch j.Outcome {
	case attention:
		e.Priority = journal.PriErr
	case refused, undone:
		e.Priority = journal.PriWarning
	}
	parts := append([]string{fmt.Sprintf("%s %s, by %s", j.Command, ending, j.whoAndWhy())}, costs...)
	if j.Ended != nil && j.Error != nil {
		parts = append(parts, *j.Error)
	}
	e.Message = printable(strings.Join(parts, "; "))
	if j.ID != 0 {
		e.Message = fmt.Sprintf("run %d: %s", j.ID, e.Message)
	}
	return e
}
