package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
)

// answers has the rows for each statement that the server knows, by a part of the statement's text.
var answers = []struct {
	part string
	rows func(*Cluster) []string
}{
	{"CHECKPOINT", func(*Cluster) []string { return nil }},
	{"select 'server'", func(c *Cluster) []string {
		if c.Work() == PausedReplay {
			return []string{"server,t,t,t"}
		}
		return []string{"server,t,t,f"}
	}},
	{"select 'session'", func(c *Cluster) []string { return []string{signs[c.Work()].session} }},
	{"select 'sender'", func(c *Cluster) []string { return []string{signs[c.Work()].sender} }},
	{"select 'changed'", (*Cluster).settingsRows},
	{"select status from pg_stat_wal_receiver", func(c *Cluster) []string {
		switch {
		case c.Streams():
			return []string{"streaming"}
		case c.receives():
			return []string{"starting"}
		}
		return nil
	}},
}

func (p *Process) psql(c *Cluster, spec command.Spec) (result command.Result, err error) {
	if !c.Up() {
		return command.Result{Stderr: "psql: error: connection to server failed\n"}, errExit
	}
	statements := optionValues(spec.Args, "-c")
	if c.endBriefWork(); len(statements) > 0 && statements[0] == "CHECKPOINT" {
		p.duringCheckpoint(c)
	}
	if c.Spec.NoLogin {
		return command.Result{Stderr: "psql: error: fe_sendauth: no password supplied\n"}, errExit
	}
	if len(statements) == 0 {
		statements = []string{""} // it reads no script
	}
	for _, statement := range statements {
		rows, known := c.answer(statement)
		if !known {
			result.Stderr = "ERROR:  this statement is not supported\n"
			return result, errExit
		}
		for _, row := range rows {
			if row != "" {
				result.Stdout += row + "\n"
			}
		}
	}
	return result, nil
}

func (c *Cluster) answer(statement string) (rows []string, known bool) {
	for _, answer := range answers {
		if strings.Contains(statement, answer.part) {
			return answer.rows(c), true
		}
	}
	return nil, false
}

// duringCheckpoint is the last moment at which something can happen that pghuge has yet to look for.
func (p *Process) duringCheckpoint(c *Cluster) {
	switch where := "the checkpoint of " + c.Name; {
	case p.strikes(WorkBegins, where):
		c.SetWork(BaseBackup)
	case c.Work() == "" && p.strikes(BriefWork, where):
		c.SetWork(BaseBackup)
		c.Server.workEnds = time.Now().Add(briefWork)
	case p.strikes(DefectAppears, where):
		c.Break(OpenDataDir)
	}
}

// settingsRows lists the pending settings, with the values in use, and the standbys. A command line hides a setting.
func (c *Cluster) settingsRows() (rows []string) {
	for _, name := range []string{"shared_buffers", "shared_preload_libraries", "ssl"} {
		now, context := c.Server.Settings.show(name), "postmaster"
		if name == "ssl" {
			context = "sighup"
		}
		if now != c.Next().show(name) && !c.Server.overrides(name) {
			rows = append(rows, fmt.Sprintf("changed,%s,%s,%s,", name, context, now))
		}
	}
	for _, standby := range c.host.Clusters {
		if standby.primary == c && standby.Streams() {
			rows = append(rows, "standby,walreceiver,,,")
		}
	}
	return rows
}
