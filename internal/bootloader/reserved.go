package bootloader

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/size"
)

const (
	sizeKey    = "hugepagesz"
	countKey   = "hugepages"
	defaultKey = "default_hugepagesz"

	// mostBytes is above any machine, and keeps sums of absurd counts from overflowing.
	mostBytes = 1 << 52
)

// Counts is a number of pages for each page size.
type Counts map[size.PageSize]size.Pages

func (c Counts) sizes() []size.PageSize { return slices.Sorted(maps.Keys(c)) }

// Reserved is what a kernel command line reserves, without the sizes that get no page.
// archDefault is the size that applies without default_hugepagesz.
func Reserved(cmdline string, archDefault size.PageSize) Counts {
	words := splitLine(cmdline)
	counts := Counts{}
	for pageSize, p := range poolsOf(words, archDefault) {
		if !SkippedForCMA(cmdline, pageSize, archDefault) {
			counts[pageSize] = p.pages
		}
	}
	if pageSize, pages := sysctlCount(words, archDefault); pages >= 0 {
		counts[pageSize] = pages
	}
	maps.DeleteFunc(counts, func(_ size.PageSize, pages size.Pages) bool { return pages == 0 })
	return counts
}

// Arguments is the text that reserves ours, for adding to a command line by hand.
func Arguments(ours Counts) string {
	var pairs []string
	for _, pageSize := range ours.sizes() {
		pairs = append(pairs, pair(pageSize, decimal(ours[pageSize])))
	}
	return strings.Join(pairs, " ")
}

func pair(pageSize size.PageSize, count string) string {
	return fmt.Sprintf("%s=%s %s=%s", sizeKey, spell(pageSize), countKey, count)
}

func spell(pageSize size.PageSize) string {
	return strings.ToUpper(strings.TrimSuffix(pageSize.String(), "B"))
}

func decimal(n size.Pages) string { return strconv.FormatInt(int64(n), 10) }

// pool is what a command line says about one page size.
type pool struct {
	sizes, counts []word // with those that the kernel ignores
	winner        string // the value of the count that it obeys
	pages         size.Pages
}

// is reports whether the pool is asked for once, with n pages.
func (p pool) is(n size.Pages) bool { return len(p.counts) == 1 && len(p.sizes) <= 1 && p.pages == n }

// isOnePair reports whether the pool is one hugepagesz= with, right after it, one hugepages= that the kernel obeys.
func (p pool) isOnePair() bool {
	if len(p.sizes) != 1 || len(p.counts) != 1 {
		return false
	}
	return p.winner == p.counts[0].value() && p.sizes[0].end+1 == p.counts[0].start
}

func (p pool) words() []word { return slices.Concat(p.sizes, p.counts) }

func (p pool) mentions(count string) bool {
	return slices.ContainsFunc(p.counts, func(w word) bool { return w.value() == count })
}

// poolsOf is what the arguments say about each page size.
func poolsOf(words []word, archDefault size.PageSize) map[size.PageSize]pool {
	parser := hugetlbParser{pools: map[size.PageSize]pool{}, declared: map[size.PageSize]bool{}, counted: invalidSize}
	for _, w := range forKernel(words) {
		switch key, _ := w.setting(); key {
		case defaultKey:
			parser.readDefaultSize(w)
		case sizeKey:
			parser.readSize(w)
		case countKey:
			parser.readCount(w)
		}
	}
	if parser.defaultSize == noSize {
		parser.giveBareCountsTo(archDefault)
	}
	pools := parser.pools
	maps.DeleteFunc(pools, func(pageSize size.PageSize, _ pool) bool { return pageSize <= 0 })
	for pageSize, p := range pools {
		p.pages = min(p.pages, size.Pages(mostBytes/pageSize))
		pools[pageSize] = p
	}
	return pools
}

const (
	noSize      size.PageSize = 0
	invalidSize size.PageSize = -1
)

// hugetlbParser follows hugepages_setup and its neighbours in the kernel's mm/hugetlb.c, as of 5.8 and later.
type hugetlbParser struct {
	// pools has, under noSize, the counts that came before any size.
	pools    map[size.PageSize]pool
	declared map[size.PageSize]bool
	// current is the size that takes the next count, and counted the one that took the last.
	current, counted size.PageSize
	// rejected is a size argument that failed, and so swallows the next count.
	rejected size.PageSize
	// defaultSize is the one that default_hugepagesz has chosen.
	defaultSize size.PageSize
}

func (h *hugetlbParser) readDefaultSize(w word) {
	pageSize := cmp.Or(parsePageSize(w.value()), invalidSize)
	if pageSize == invalidSize || h.defaultSize != noSize {
		h.rejected = invalidSize
		return
	}
	if !h.declared[pageSize] {
		h.current = pageSize
	}
	h.defaultSize = pageSize
	h.rejected = noSize
	h.declared[pageSize] = true
	h.giveBareCountsTo(pageSize)
}

func (h *hugetlbParser) readSize(w word) {
	pageSize := cmp.Or(parsePageSize(w.value()), invalidSize)
	p := h.pools[pageSize]
	p.sizes = append(p.sizes, w)
	h.pools[pageSize] = p

	// Only the default size may be named again, and only while it has no count.
	mayRepeat := pageSize == h.defaultSize && p.pages == 0
	if pageSize == invalidSize || h.declared[pageSize] && !mayRepeat {
		h.rejected = pageSize
		return
	}
	h.current = pageSize
	h.rejected = noSize
	h.declared[pageSize] = true
}

func (h *hugetlbParser) readCount(w word) {
	owner := cmp.Or(h.rejected, h.current)
	p := h.pools[owner]
	p.counts = append(p.counts, w)
	pages, valid := parseCount(w.value())
	if valid && h.rejected == noSize && h.counted != owner {
		p.winner = w.value()
		p.pages = pages
		h.counted = owner
	}
	h.pools[owner] = p
	h.rejected = noSize
}

// giveBareCountsTo hands the counts that came before any size to the default size, once that is known.
func (h *hugetlbParser) giveBareCountsTo(pageSize size.PageSize) {
	bare := h.pools[noSize]
	p := h.pools[pageSize]
	p.counts = slices.Concat(bare.counts, p.counts)
	if bare.pages > 0 || p.winner == "" {
		p.winner = bare.winner
		p.pages = bare.pages
	}
	h.pools[pageSize] = p
	delete(h.pools, noSize)
}

var (
	sizeSyntax  = regexp.MustCompile(`^(0[xX][0-9a-fA-F]+|0[0-7]*|[0-9]+)([kKmMgGtTpPeE]?)`)
	countSyntax = regexp.MustCompile(`^([0-9]+)(?::([0-9]+))?`)
)

// parsePageSize is the kernel's memparse, which ignores what follows the unit.
// It gives 0 for a size that no architecture has.
func parsePageSize(text string) size.PageSize {
	m := sizeSyntax.FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	n, err := strconv.ParseInt(m[1], 0, 64)
	shift := 0
	if m[2] != "" {
		shift = 10 * (1 + strings.Index("kmgtpe", strings.ToLower(m[2])))
	}
	if err != nil || n > int64(mostBytes)>>shift {
		return 0
	}
	powerOfTwo := n&(n-1) == 0
	if !powerOfTwo || n<<shift <= int64(4*size.KB) {
		return 0
	}
	return size.PageSize(n << shift)
}

// parseCount reads "4", or "0:1,1:3" for counts by NUMA node.
func parseCount(text string) (total size.Pages, ok bool) {
	for first := true; text != ""; first = false {
		m := countSyntax.FindStringSubmatch(text)
		if m == nil {
			return 0, false
		}
		text = text[len(m[0]):]
		byNode := m[2] != ""
		if !byNode && (!first || strings.HasPrefix(text, ":")) {
			return 0, false
		}
		n, _ := strconv.ParseInt(cmp.Or(m[2], m[1]), 10, 64) // the largest value if out of range
		total = min(total+size.Pages(min(n, mostBytes)), mostBytes)
		if !byNode || !strings.HasPrefix(text, ",") {
			break
		}
		text = text[1:]
	}
	return total, true
}
