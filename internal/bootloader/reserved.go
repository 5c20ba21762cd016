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
	counts, words := Counts{}, splitLine(cmdline)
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

func (p pool) words() []word { return slices.Concat(p.sizes, p.counts) }

func (p pool) mentions(count string) bool {
	return slices.ContainsFunc(p.counts, func(w word) bool { return w.value() == count })
}

// poolsOf follows hugepages_setup and its neighbours in the kernel's mm/hugetlb.c, as of 5.8 and later.
func poolsOf(words []word, archDefault size.PageSize) map[size.PageSize]pool {
	const unnamed, invalid size.PageSize = 0, -1
	var (
		pools    = map[size.PageSize]pool{}
		declared = map[size.PageSize]bool{}
		current  = unnamed // takes the next count
		counted  = invalid // took the last count
		rejected = unnamed // a size argument that failed, and swallows the next count
		chosen   = unnamed // by default_hugepagesz
	)
	// Counts before any size belong to the default size, once that is known.
	settle := func(pageSize size.PageSize) {
		p, bare := pools[pageSize], pools[unnamed]
		if p.counts = slices.Concat(bare.counts, p.counts); bare.pages > 0 || p.winner == "" {
			p.winner, p.pages = bare.winner, bare.pages
		}
		pools[pageSize] = p
		delete(pools, unnamed)
	}
	for _, w := range forKernel(words) {
		switch key, value := w.setting(); key {
		case defaultKey:
			pageSize := cmp.Or(parsePageSize(value), invalid)
			if rejected = invalid; pageSize == invalid || chosen != unnamed {
				continue
			}
			if !declared[pageSize] {
				current = pageSize
			}
			chosen, rejected, declared[pageSize] = pageSize, unnamed, true
			settle(chosen)
		case sizeKey:
			pageSize := cmp.Or(parsePageSize(value), invalid)
			p := pools[pageSize]
			p.sizes = append(p.sizes, w)
			pools[pageSize], rejected = p, pageSize
			if pageSize != invalid && (!declared[pageSize] || pageSize == chosen && p.pages == 0) {
				current, rejected, declared[pageSize] = pageSize, unnamed, true
			}
		case countKey:
			owner := cmp.Or(rejected, current)
			p := pools[owner]
			p.counts = append(p.counts, w)
			if rejected == unnamed && counted != owner {
				if pages, ok := parseCount(value); ok {
					p.winner, p.pages, counted = value, pages, owner
				}
			}
			pools[owner], rejected = p, unnamed
		}
	}
	if chosen == unnamed {
		settle(archDefault)
	}
	maps.DeleteFunc(pools, func(pageSize size.PageSize, _ pool) bool { return pageSize <= 0 })
	for pageSize, p := range pools {
		p.pages = min(p.pages, size.Pages(mostBytes/pageSize))
		pools[pageSize] = p
	}
	return pools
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
	if err != nil || n&(n-1) != 0 || n > int64(mostBytes)>>shift || n<<shift <= int64(4*size.KB) {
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
