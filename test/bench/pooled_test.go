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
	// The load settles, is then measured as it is, and then for a window from the moment that a way is begun.
	settling, steady, window = 3 * time.Second, 10 * time.Second, 30 * time.Second
	pooledTurns              = 5
)

// way is one way to move a server onto huge pages.
type way struct {
	name, preload string
	move          func()

	errors      int
	waits, lost []float64
	// curves has each turn's throughput in each second, as a share of that turn's steady one.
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
	ways := []*way{plain, recipe, ours}
	for turn := range pooledTurns {
		for i := range ways {
			w := ways[(turn+i)%len(ways)]
			w.take(b, c, p)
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

// take begins with a warm server on small pages, of whose files the kernel has nothing in its cache.
func (w *way) take(b *testing.B, c *rig.Cluster, p *rig.PgBouncer) {
	c.SQL("alter system set shared_preload_libraries = " + cmp.Or(w.preload, "default"))
	c.Stop("fast")
	rig.Sh(b, `rm -f "$1/autoprewarm.blocks"`, c.DataDir)
	c.Start().WantHuge(false)
	c.SQL(`begin; create extension pg_prewarm;
		select pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey'); rollback`)
	rig.Sh(b, `sync -f "$1"; find "$1/base" -type f -size +1M -exec dd if={} iflag=nocache count=0 status=none \;`, c.DataDir)
	load := rig.Workload{
		Clients: 16, Next: mostlyReads,
		Connect: func(ctx context.Context, _ int) (*pgconn.PgConn, error) {
			return rig.Connect(ctx, p.Dir, p.Port, "shop")
		},
	}.Start(b)
	began := load.Seen().Began
	time.Sleep(time.Until(began.Add(settling + steady)))
	w.move()
	time.Sleep(time.Until(began.Add(settling + steady + window)))
	load.AwaitCommits()
	seen := load.Stop()
	c.WantHuge(true)

	perSecond := make([]float64, (steady+window)/time.Second)
	for tick, commits := range seen.Timeline[settling/rig.Tick : (settling+steady+window)/rig.Tick] {
		perSecond[time.Duration(tick)*rig.Tick/time.Second] += float64(commits)
	}
	usual, lost := median(perSecond[:steady/time.Second]), 0.0
	for second := range perSecond {
		if perSecond[second] /= usual; second >= int(steady/time.Second) {
			lost += 1 - perSecond[second]
		}
	}
	w.errors, w.curves = w.errors+seen.Errors, append(w.curves, perSecond)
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
