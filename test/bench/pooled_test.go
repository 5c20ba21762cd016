package bench

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

const (
	// The load runs for steady, and then for a window from the moment that a way is begun.
	steady, window = 10 * time.Second, 30 * time.Second
	pooledTurns    = 3
	// utilization is the steady load, as a share of what the warm server can do.
	utilization = 0.6
)

// way is one way to move a server onto huge pages.
type way struct {
	name, preload string
	move          func()

	errors      int
	waits, lost []float64
	// curves has each turn's throughput in each second, as a share of the steady load.
	curves [][]float64
}

// BenchmarkClients measures what clients behind PgBouncer see.
func BenchmarkClients(b *testing.B) {
	c := onDisk(b)
	p := rig.StartPgBouncer(b, "postgres", []string{c.Entry("shop")})
	pages, err := strconv.Atoi(c.SQL("show shared_memory_size_in_huge_pages"))
	rig.Must(b, err)
	restart := func() { rig.Must(b, c.Run("pg_ctl", "restart", "-m", "fast", "-l", c.Log)) }
	// By hand, huge_pages stays at try. The spare pages are for autoprewarm.
	reserve := func() { rig.SetPool(b, pages+2) }
	var back []float64
	plain := &way{name: "plain restart", move: func() { reserve(); restart() }}
	recipe := &way{name: "recipe", preload: "pg_prewarm", move: func() {
		reserve()
		c.SQL("checkpoint")
		p.Admin("PAUSE shop")
		restart()
		p.Admin("RESUME shop")
	}}
	ours := &way{name: "pghuge", move: func() {
		cost := rig.Pghuge(b, "apply", "--yes").Want(0, "applied").Restarts[0]
		back = append(back, 100*float64(cost.BlocksRewarmed)/float64(cost.BlocksNoted))
	}}
	ways, load := []*way{plain, recipe, ours}, steadyLoad(b, c, p)
	for turn := range pooledTurns {
		for i := range ways {
			w := ways[(turn+i)%len(ways)]
			w.take(b, c, load)
			if c.Stop("fast"); w == ours {
				rig.Pghuge(b, "rollback", "--yes").Want(0, "applied")
			}
			rig.SetPool(b, 0)
			c.Start()
		}
	}

	for _, w := range ways {
		b.Logf("%s: %d errors; longest wait %.3f s of %.3f; seconds of steady load lost %.2f of %.2f",
			w.name, w.errors, median(w.waits), w.waits, median(w.lost), w.lost)
	}
	b.ReportMetric(0, "ns/op")
	verdict(b, "errors", float64(ours.errors), "0", ours.errors == 0)
	report(b, "wait/plain", median(ours.waits)/median(plain.waits), 0.05)
	report(b, "wait/recipe", median(ours.waits)/median(recipe.waits), 1.2)
	report(b, "lost/plain", median(ours.lost)/median(plain.lost), 0.35)
	report(b, "lost/recipe", median(ours.lost)/median(recipe.lost), 1)
	verdict(b, "percent-back", slices.Min(back), "95", slices.Min(back) >= 95)
	if path := os.Getenv("PGHUGE_PLOT"); path != "" {
		rig.Write(b, path, plot(ways))
	}
}

// warm starts the server on small pages with a full cache, and with none of its tables in the kernel's.
func warm(b *testing.B, c *rig.Cluster, preload string) {
	c.SQL("alter system set shared_preload_libraries = " + cmp.Or(preload, "default"))
	c.Stop("fast")
	rig.Sh(b, `rm -f "$1/autoprewarm.blocks"`, c.DataDir)
	c.Start().WantHuge(false)
	c.SQL(`begin; create extension pg_prewarm;
		select pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey'); rollback`)
	rig.Sh(b, `sync -f "$1"; find "$1/base" -type f -size +1M -exec dd if={} iflag=nocache count=0 status=none \;`, c.DataDir)
}

// steadyLoad finds the rate. Clients that go flat out would measure the machine's mood, which varies by more.
func steadyLoad(b *testing.B, c *rig.Cluster, p *rig.PgBouncer) rig.Workload {
	load := rig.Workload{
		Clients: 16, Next: mostlyReads,
		Connect: func(ctx context.Context, _ int) (*pgconn.PgConn, error) {
			return rig.Connect(ctx, p.Dir, p.Port, "shop")
		},
	}
	warm(b, c, "")
	flatOut := load.Start(b)
	time.Sleep(2 * steady)
	rate := utilization * float64(median(flatOut.Stop().Timeline)) / rig.Tick.Seconds()
	b.Logf("steady load: %.0f transactions a second", rate)
	load.Interval = time.Duration(float64(load.Clients) / rate * float64(time.Second))
	return load
}

func (w *way) take(b *testing.B, c *rig.Cluster, workload rig.Workload) {
	warm(b, c, w.preload)
	load := workload.Start(b)
	began := load.Seen().Began
	time.Sleep(time.Until(began.Add(steady)))
	w.move()
	time.Sleep(time.Until(began.Add(steady + window)))
	load.AwaitCommits()
	seen := load.Stop()
	c.WantHuge(true)

	curve, lost := make([]float64, (steady+window)/time.Second), window.Seconds()
	for tick, commits := range seen.Timeline[:(steady+window)/rig.Tick] {
		at, worth := time.Duration(tick)*rig.Tick, float64(commits)*workload.Interval.Seconds()/float64(workload.Clients)
		if curve[at/time.Second] += worth; at >= steady {
			lost -= worth
		}
	}
	w.errors, w.curves = w.errors+seen.Errors, append(w.curves, curve)
	w.waits, w.lost = append(w.waits, seen.LongestWait.Seconds()), append(w.lost, lost)
}

// mostlyReads reads one account, or one time in ten updates it.
func mostlyReads(random *rand.Rand) string {
	statement := "select abalance from pgbench_accounts"
	if random.IntN(10) == 0 {
		statement = "update pgbench_accounts set abalance = abalance + 1"
	}
	return fmt.Sprint(statement, " where aid = ", 1+random.IntN(scale*100_000))
}
