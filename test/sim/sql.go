package sim

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// answer is the rows for a statement, which is known by a part of its text. Commas part a row's values.
type answer struct {
	part string
	rows func(*Cluster) []string
}

// answers has each statement that the server knows.
var answers = slices.Concat(workAnswers, settingsAnswers, offerAnswers, otherAnswers)

var otherAnswers = []answer{
	{"CHECKPOINT", func(*Cluster) []string { return nil }},
	{"select 'sees'", func(*Cluster) []string { return []string{"sees,true"} }},
	{"select 'pgpool'", func(*Cluster) []string { return nil }},
	{"select 'standby'", (*Cluster).standbyRows},
	{"select 'cache'", func(*Cluster) []string { return nil }},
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

// sql is the stand-in for the servers' SQL.
func (p *Process) sql(port int, statements []string) (results []sql.Result, err error) {
	p.live()
	c := p.host.Clusters[slices.IndexFunc(p.host.Clusters, func(c *Cluster) bool { return c.port == port })]
	if !c.Up() {
		return nil, syscall.ECONNREFUSED
	}
	c.endBriefWork()
	if statements[0] == "CHECKPOINT" {
		p.duringCheckpoint(c)
	}
	if c.Spec.NoLogin {
		return nil, &pgconn.PgError{Severity: "FATAL", Code: "28000", Message: "pg_hba.conf rejects connection"}
	}
	for _, statement := range statements {
		results = append(results, c.answer(statement))
	}
	return results, nil
}

func (c *Cluster) answer(statement string) (result sql.Result) {
	for _, answer := range answers {
		if !strings.Contains(statement, answer.part) {
			continue
		}
		for _, row := range answer.rows(c) {
			if row != "" {
				result.Rows = append(result.Rows, strings.Split(row, ","))
			}
		}
		return result
	}
	return sql.Result{Err: &pgconn.PgError{Severity: "ERROR", Code: "0A000", Message: "this statement is not supported"}}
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

func (c *Cluster) standbyRows() (rows []string) {
	for _, standby := range c.host.Clusters {
		if standby.primary == c && standby.Streams() {
			rows = append(rows, "standby,walreceiver")
		}
	}
	return rows
}
