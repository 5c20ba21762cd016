// Package activity reads what a restart of a running server would interrupt.
package activity

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// Read finds what a restart of the cluster would interrupt. It logs in if it can.
func Read(ctx context.Context, h machine.Host, c *cluster.Cluster) cluster.ActivityReport {
	report, _ := ReadWith(ctx, h, c, nil)
	return report
}

// ReadWith is Read, and runs more statements in the same session. It has no results for a server that cannot be looked at.
func ReadWith(ctx context.Context, h machine.Host, c *cluster.Cluster, more []string) (cluster.ActivityReport, []sql.Result) {
	if c.Server == nil || c.ConfigErr != nil || c.Closed {
		return cluster.ActivityReport{}, nil
	}
	login := h.Login(ctx, c.Instance, c.Server)
	said := ask(ctx, login, more)
	report := cluster.ActivityReport{NoLogin: said.failure(), AuthFiles: authFiles(h, c, loadTime(c, said.settings))}
	report.Denied = sql.IsDenied(report.NoLogin)
	report.SettingsDenied = said.settings.Err != nil
	children := postmaster.Children(h, c.Server.PID)
	report.Standbys = standbys(said.standbys, children)
	report.Busy, report.Unchecked, report.Sight = findWork(h, c, children, said)
	report.SlowArchiver = summarize(slowArchiver(h, c, children))
	if report.NoLogin != nil {
		report.Sessions = countSessions(postmaster.Settled(h, children))
	}
	if report.Denied && report.Sessions > 0 {
		// Where only our queries are denied, the sessions may be those of pghuge's other questions.
		login.Alone(func() { report.Sessions = countSessions(postmaster.Settled(h, postmaster.Children(h, c.Server.PID))) })
	}
	report.Cache = readCache(h, c, said.cache.Rows)
	return report, said.more
}

func countSessions(children []postmaster.Child) (count int) {
	for _, p := range children {
		if p.IsSession() {
			count++
		}
	}
	return count
}

// answers is what a server has said to each of our statements.
type answers struct {
	server, sessions, senders, standbys, settings, cache sql.Result
	more                                                 []sql.Result
}

func ask(ctx context.Context, login sql.Login, more []string) answers {
	statements := slices.Concat([]string{serverQuery, sessionQuery, senderQuery, standbyQuery, settingsQuery}, more)
	results, err := login.Run(ctx, sql.Timeout, append(statements, cacheQuery)...)
	next := func() (result sql.Result) {
		if err != nil {
			return sql.Result{Err: err}
		}
		result = results[0]
		results = results[1:]
		return result
	}
	said := answers{server: next(), sessions: next(), senders: next(), standbys: next(), settings: next()}
	for range more {
		said.more = append(said.more, next())
	}
	said.cache = next()
	return said
}

// failure is nil if the sessions were seen, and all else was seen or is denied. What is denied is looked for in files
// and processes. A failure that may pass comes first, since that is worth waiting out.
func (a answers) failure() error {
	for _, result := range append([]sql.Result{a.server, a.sessions, a.senders, a.standbys, a.settings}, a.more...) {
		if result.Err != nil && !sql.IsDenied(result.Err) {
			return result.Err
		}
	}
	return cmp.Or(a.server.Err, a.sessions.Err)
}

const standbyQuery = `
select 'standby', r.application_name || coalesce(' at ' || host(r.client_addr), '')
  from pg_stat_replication r join pg_stat_get_activity(null) a using (pid)
 where a.datid is null and r.state in ('streaming', 'catchup')
 order by 2`

// standbys names those that stream from the server. Without an answer it goes by the titles of the WAL senders.
func standbys(answer sql.Result, children []postmaster.Child) (names []string) {
	if answer.Err == nil {
		return slices.Concat(answer.Rows.Of("standby")...)
	}
	for _, p := range children {
		if p.Is("walsender") && strings.Contains(p.Title, " streaming ") {
			names = append(names, fmt.Sprint("the client of WAL sender ", p.PID))
		}
	}
	return names
}

const cacheQuery = `
select 'cache', current_setting('is_superuser'), count(*)
  from pg_available_extensions() where name in ('pg_buffercache', 'pg_prewarm')`

func readCache(h machine.Host, c *cluster.Cluster, rows sql.Rows) (cache cluster.Cache) {
	for _, row := range rows.Of("cache") {
		cache.Superuser = row[0] == "on"
		cache.Contrib = row[1] == "2"
	}
	preloaded := slices.ContainsFunc(c.Libraries(),
		func(library string) bool { return strings.TrimSuffix(filepath.Base(library), ".so") == "pg_prewarm" })
	cache.Autoprewarm = preloaded && c.Config.Bool("pg_prewarm.autoprewarm", true) &&
		slices.ContainsFunc(postmaster.Children(h, c.Server.PID), func(p postmaster.Child) bool { return p.Is("autoprewarm") })
	return cache
}
