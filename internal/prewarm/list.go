// Package prewarm notes which blocks a server has in its buffer cache, and has its successor read them back.
package prewarm

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// file is one fork of a relation, as a buffer's tag names it. A shared catalog has database 0.
type file struct {
	database, tablespace, relfilenode uint32
	fork                              uint8
}

// stretch is 8,192 consecutive blocks of a file.
type stretch struct {
	file
	number uint32
}

// entry is a cached block in two bytes: its place in its stretch, and then its usage count.
type entry uint16

const (
	usageBits, placeBits = 3, 13
	maxUsage             = 5
	// longestRun bounds one call of pg_prewarm, and so the time for which its relation is locked.
	longestRun = 256
	// A batch is one statement. It ends at either limit.
	batchBlocks, batchRuns = 2048, 256
)

func (e entry) place() uint32 { return uint32(e >> usageBits) }
func (e entry) usage() int    { return int(e & (1<<usageBits - 1)) }

// List is the content of a buffer cache.
type List struct {
	stretches map[stretch]*[]entry
	byUsage   [maxUsage + 1]int64
	// clients is the number of connections that the server had.
	clients int
}

func (l *List) add(f file, block uint32, usage int) {
	if l.stretches == nil {
		l.stretches = map[stretch]*[]entry{}
	}
	key := stretch{f, block >> placeBits}
	entries := l.stretches[key]
	if entries == nil {
		entries = new([]entry)
		l.stretches[key] = entries
	}
	if n := len(*entries); n == cap(*entries) { // append would double it
		*entries = append(slices.Grow([]entry(nil), n+n/3+8), *entries...)
	}
	usage = min(usage, maxUsage)
	*entries = append(*entries, entry(block<<usageBits)|entry(usage))
	l.byUsage[usage]++
}

// Blocks is the number of blocks in the list.
func (l *List) Blocks() (n int64) {
	for _, count := range l.byUsage {
		n += count
	}
	return n
}

// inFileOrder sorts the stretches, and the entries in each.
func (l *List) inFileOrder() []stretch {
	for _, entries := range l.stretches {
		slices.Sort(*entries)
	}
	order := slices.AppendSeq(make([]stretch, 0, len(l.stretches)), maps.Keys(l.stretches))
	slices.SortFunc(order, func(a, b stretch) int {
		return cmp.Or(cmp.Compare(a.database, b.database), cmp.Compare(a.tablespace, b.tablespace),
			cmp.Compare(a.relfilenode, b.relfilenode), cmp.Compare(a.fork, b.fork), cmp.Compare(a.number, b.number))
	})
	return order
}

// keepHottest drops the least used blocks until the list has no more than room.
func (l *List) keepHottest(room int64) {
	var surplus [maxUsage + 1]int64
	over := l.Blocks() - room
	for usage := 0; usage <= maxUsage && over > 0; usage++ {
		surplus[usage] = min(over, l.byUsage[usage])
		over -= surplus[usage]
		l.byUsage[usage] -= surplus[usage]
	}
	for _, key := range l.inFileOrder() {
		entries := l.stretches[key]
		*entries = slices.DeleteFunc(*entries, func(e entry) bool {
			surplus[e.usage()]--
			return surplus[e.usage()] >= 0
		})
	}
}

// batch is runs of consecutive blocks in one file, each from its first to its last.
type batch struct {
	file
	first, last []uint32
	blocks      int64
}

// takes reports whether a run in f can still join the batch.
func (b *batch) takes(f file) bool {
	return b.file == f && b.blocks < batchBlocks && len(b.first) < batchRuns
}

func (b *batch) add(f file, first uint32, length int) {
	b.file = f
	b.first = append(b.first, first)
	b.last = append(b.last, first+uint32(length)-1)
	b.blocks += int64(length)
}

// batches goes through the list hottest first, and in file order within each usage count. A run goes by the mean
// of its blocks' counts. Neighbours differ by chance, and reading them apart would cost a call and a seek for each.
func (l *List) batches() iter.Seq[batch] {
	return func(yield func(batch) bool) {
		order := l.inFileOrder()
		var b batch
		for usage := maxUsage; usage >= 0; usage-- {
			for _, key := range order {
				for rest := *l.stretches[key]; len(rest) > 0; {
					length, mean := leadingRun(rest)
					first := key.number<<placeBits | rest[0].place()
					rest = rest[length:]
					if mean != usage {
						continue
					}
					if b.blocks > 0 && !b.takes(key.file) {
						if !yield(b) {
							return
						}
						b = batch{}
					}
					b.add(key.file, first, length)
				}
			}
		}
		if b.blocks > 0 {
			yield(b)
		}
	}
}

func leadingRun(entries []entry) (length, meanUsage int) {
	sum := 0
	for length < min(len(entries), longestRun) && entries[length].place() == entries[0].place()+uint32(length) {
		sum += entries[length].usage()
		length++
	}
	return length, (sum + length/2) / length
}
