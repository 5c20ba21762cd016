package activity

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/safefile"
)

func TestEachStatementFailsAlone(t *testing.T) {
	denied := &pgconn.PgError{Code: "42501"}
	timedOut := &pgconn.PgError{Code: "57014"}
	type outcome struct {
		busy, noLogin, denied, listsSettings bool
		sight                                cluster.Sight
	}
	for name, test := range map[string]struct {
		statement string
		err       error
		want      outcome
	}{
		"none fails":          {want: outcome{busy: true, listsSettings: true, sight: cluster.AllSessions}},
		"settings are denied": {settingsQuery, denied, outcome{busy: true, sight: cluster.AllSessions}},
		"settings time out":   {settingsQuery, timedOut, outcome{busy: true, noLogin: true, sight: cluster.AllSessions}},
		"senders are denied":  {senderQuery, denied, outcome{busy: true, listsSettings: true, sight: cluster.SomeSessions}},
		"the cache times out": {cacheQuery, timedOut, outcome{busy: true, listsSettings: true, sight: cluster.AllSessions}},
		"sessions are denied": {sessionQuery, denied, outcome{noLogin: true, denied: true}},
		"sessions time out":   {sessionQuery, timedOut, outcome{noLogin: true}},
	} {
		rows := map[string]sql.Rows{
			serverQuery:  {{"server", "t", "t", "f"}},
			sessionQuery: {strings.Split("session,7,shop,client backend,pg_dump,active,f,f,1,1,1,,t,t,,f,,", ",")},
		}
		h := machine.Host{Root: safefile.Root{Dir: t.TempDir()}}
		h.SQL = func(_ int, statements []string) (results []sql.Result, _ error) {
			for _, statement := range statements {
				result := sql.Result{Rows: rows[statement]}
				if statement == test.statement {
					result = sql.Result{Err: test.err}
				}
				results = append(results, result)
			}
			return results, nil
		}
		c := &cluster.Cluster{Server: &cluster.Server{PID: 6, Phase: "ready", Socket: "/run"}}
		report := Read(t.Context(), h, c)
		got := outcome{len(report.Busy) > 0, report.NoLogin != nil, report.Denied, report.ListsSettings(), report.Sight}
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
