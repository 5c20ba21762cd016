package prewarm

import (
	"encoding/binary"
	"flag"
	"os"
	"runtime/debug"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"pgregory.net/rapid"
)

// TestMain fixes the seed. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type block struct {
	file
	number uint32
}

// drawList has runs of blocks, some across the edge of a stretch and some at the very end of a file.
func drawList(t *rapid.T) (*List, map[block]int) {
	list, usages := &List{}, map[block]int{}
	for range rapid.IntRange(0, 20).Draw(t, "runs") {
		f := file{database: rapid.Uint32Range(0, 1).Draw(t, "database"), fork: rapid.Uint8Range(0, 1).Draw(t, "fork")}
		first := rapid.SampledFrom([]uint32{0, 8000, 1<<32 - 4000}).Draw(t, "area") + rapid.Uint32Range(0, 999).Draw(t, "at")
		step, usage := rapid.Uint32Range(1, 2).Draw(t, "step"), rapid.IntRange(0, maxUsage).Draw(t, "usage")
		for n := range rapid.Uint32Range(1, 1500).Draw(t, "length") {
			if _, listed := usages[block{f, first + n*step}]; !listed {
				usages[block{f, first + n*step}] = usage
				list.add(f, first+n*step, usage)
			}
		}
	}
	return list, usages
}

// eachRun hands over the blocks of each run, in the order in which they are read.
func eachRun(t *rapid.T, list *List, see func([]block)) {
	for b := range list.batches() {
		var blocks int64
		for i, first := range b.first {
			var run []block
			for number := first; number <= b.last[i]; number++ {
				run = append(run, block{b.file, number})
			}
			if blocks += int64(len(run)); len(run) > longestRun {
				t.Fatalf("a run of %d blocks", len(run))
			}
			see(run)
		}
		if blocks != b.blocks || blocks >= batchBlocks+longestRun || len(b.first) > batchRuns {
			t.Fatalf("a batch of %d blocks in %d runs counts %d", blocks, len(b.first), b.blocks)
		}
	}
}

func TestEachBlockIsReadOnceHottestFirstAndThenInFileOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list, usages := drawList(t)
		previous, hottest := block{}, maxUsage+1
		eachRun(t, list, func(run []block) {
			sum := 0
			for _, b := range run {
				usage, listed := usages[b]
				if !listed {
					t.Fatalf("%v is not in the list, or is read twice", b)
				}
				sum += usage
				delete(usages, b)
			}
			mean := (sum + len(run)/2) / len(run)
			if mean > hottest || mean == hottest && run[0].file == previous.file && run[0].number < previous.number {
				t.Fatalf("%v with usage %d comes after %v with %d", run[0], mean, previous, hottest)
			}
			previous, hottest = run[0], mean
		})
		if len(usages) > 0 {
			t.Fatalf("%d blocks are not read", len(usages))
		}
	})
}

func TestWhatDoesNotFitIsTheColdest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list, usages := drawList(t)
		room := rapid.IntRange(0, len(usages)+1).Draw(t, "room")
		want, kept, coldest := min(room, len(usages)), 0, maxUsage
		list.keepHottest(int64(room))
		eachRun(t, list, func(run []block) {
			for _, b := range run {
				kept, coldest = kept+1, min(coldest, usages[b])
				delete(usages, b)
			}
		})
		if kept != want || list.Blocks() != int64(want) {
			t.Fatalf("%d blocks are kept and %d counted, want %d", kept, list.Blocks(), want)
		}
		for b, usage := range usages {
			if usage > coldest {
				t.Fatalf("%v with usage %d is dropped, and one with %d is kept", b, usage, coldest)
			}
		}
	})
}

// BenchmarkList takes the list of a 120GB cache from the server's rows to the batches, against a tenth of it.
func BenchmarkList(b *testing.B) {
	const blocks = 15_728_640
	for _, shape := range []struct {
		name string
		// Each table has this many blocks in the cache, which lie this far apart.
		each, apart uint64
	}{{"dense", 1 << 20, 1}, {"scattered-over-10TB", 1 << 20, 85}, {"100000-tables", 157, 1}} {
		b.Run(shape.name, func(b *testing.B) {
			tenth := listOf(b, blocks/10, shape.each, shape.apart)
			debug.FreeOSMemory()
			const resetPeak = "5"
			if err := os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0); err != nil {
				b.Fatal(err)
			}
			whole := listOf(b, blocks, shape.each, shape.apart)
			self, _ := procfs.Self()
			status, err := self.NewStatus()
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(status.VmHWM)/1e6, "peak-MB")
			b.ReportMetric(whole.Seconds(), "seconds")
			b.ReportMetric(whole.Seconds()/tenth.Seconds(), "times-a-tenth")
		})
	}
}

// listOf sends the rows in no order, as a cache that has long been in use holds them.
func listOf(b *testing.B, blocks, each, apart uint64) time.Duration {
	const prime = 1_000_003
	row := [][]byte{make([]byte, 4), make([]byte, 4), make([]byte, 4), make([]byte, 2), make([]byte, 8), make([]byte, 2)}
	began, sent := time.Now(), uint64(0)
	list := readList(func() [][]byte {
		if sent++; sent > blocks {
			return nil
		}
		n := sent * prime % blocks
		binary.BigEndian.PutUint32(row[2], uint32(n/each))
		binary.BigEndian.PutUint64(row[4], n%each*apart)
		binary.BigEndian.PutUint16(row[5], uint16(sent%(maxUsage+1)))
		return row
	})
	room := int64(blocks - blocks/100)
	list.keepHottest(room)
	for batch := range list.batches() {
		room -= batch.blocks
	}
	if room != 0 {
		b.Fatalf("%d blocks are missing", room)
	}
	return time.Since(began)
}
