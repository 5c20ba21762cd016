package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// BenchmarkManyDatabases is what 1,000 databases add to an apply and to its outage. pghuge logs in to each before the
// stop and after the start. The outage of a plain restart grows with them too, so that is measured beside it.
func BenchmarkManyDatabases(b *testing.B) {
	const databases = 1000
	rig.Real(b)
	rig.Policy(b, "[restart]\nprewarm = false")
	c := rig.NewCluster(b, "fsync = off", "autovacuum = off").Start()
	few := measureApply(b, c)

	addDatabases(b, c, databases)
	many := measureApply(b, c)
	b.Logf("with 3 databases: %+v; with %d more: %+v", few, databases, many)
	b.ReportMetric(0, "ns/op")
	report(b, "added-s", (many.run - few.run).Seconds(), 10)
	report(b, "added-outage-ms", milliseconds(many.outage-few.outage), noTarget)
	report(b, "added-plain-restart-ms", milliseconds(many.plainRestart-few.plainRestart), noTarget)
	report(b, "added-check-ms", milliseconds(many.check-few.check), noTarget)
}

type applyTimes struct{ run, outage, plainRestart, check time.Duration }

func (t applyTimes) String() string {
	return fmt.Sprintf("apply %s, its outage %s, a plain restart %s, check %s", t.run, t.outage, t.plainRestart, t.check)
}

func measureApply(b *testing.B, c *rig.Cluster) (times applyTimes) {
	began := time.Now()
	c.Restart()
	times.plainRestart = time.Since(began)

	began = time.Now()
	applied := rig.Pghuge(b, "apply", "--yes").Want(0, "applied")
	times.run = time.Since(began)
	times.outage = time.Duration(applied.Restarts[0].OutageSeconds * float64(time.Second))
	for _, f := range applied.Findings {
		if f.ID == "service-lost" {
			b.Log(f.Message)
		}
	}
	timed(b, exec.Command("pghuge", "check"))
	began = time.Now()
	timed(b, exec.Command("pghuge", "check"))
	times.check = time.Since(began)
	rig.Pghuge(b, "rollback", "--yes").Want(0, "applied")
	return times
}

// addDatabases copies a template that is cut down to about 4MB, since the sandbox keeps the copies in memory.
func addDatabases(b *testing.B, c *rig.Cluster, count int) {
	c.SQL("create database small")
	rig.Must(b, c.Run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "small", "-c", "drop schema information_schema cascade",
		"-c", "delete from pg_description", "-c", "delete from pg_collation where oid > 1000", "-c", "delete from pg_statistic",
		"-c", "delete from pg_depend", "-c", "delete from pg_rewrite where ev_class::regclass::text ~ '^pg_stat(io|_xact|s)'",
		"-c", "vacuum full"))
	var script strings.Builder
	for n := range count {
		fmt.Fprintf(&script, "create database d%d template small strategy file_copy;\n", n)
	}
	psql := c.Command("psql", "-Xq", "-v", "ON_ERROR_STOP=1")
	psql.Stdin = strings.NewReader(script.String())
	timed(b, psql)
	b.Log("each database has", c.SQL("select pg_size_pretty(pg_database_size('d0'))"))
}
