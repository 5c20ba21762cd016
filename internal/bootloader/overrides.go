package bootloader

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
)

const sysctlKey = "sysctl.vm.nr_hugepages"

// sysctlCount is what sysctl.vm.nr_hugepages= makes of the default pool, or -1. The kernel applies each in turn
// just before it starts init, so the last one wins over every hugepages=.
func sysctlCount(words []word, archDefault size.PageSize) (pageSize size.PageSize, pages size.Pages) {
	pages = -1
	for _, w := range forKernel(words) {
		key, value := w.setting()
		switch strings.ReplaceAll(key, "/", ".") {
		case defaultKey:
			pageSize = cmp.Or(pageSize, parsePageSize(value))
		case sysctlKey, sysctlKey + "_mempolicy":
			if n := kernel.ParseCount(value); n >= 0 {
				pages = n
			}
		}
	}
	pageSize = cmp.Or(pageSize, archDefault)
	return pageSize, min(pages, size.Pages(mostBytes/max(pageSize, 1)))
}

var (
	// someCMA matches a size above 0, alone or in a list by node such as 0:0,1:4G.
	someCMA    = regexp.MustCompile(`(^|:)(0[xX])?0*[1-9a-fA-F][^:,]*(,|$)`)
	kernelTrue = regexp.MustCompile(`^(?i:[yt1]|on)`)
)

// SkippedForCMA reports whether the kernel ignores hugepages= for a size. With hugetlb_cma= it does so for gigantic
// pages, which are left to be allocated from that area later, unless hugetlb_cma_only (Linux 6.15) is on.
func SkippedForCMA(cmdline string, pageSize, archDefault size.PageSize) bool {
	var area, only bool
	for _, w := range forKernel(splitLine(cmdline)) {
		switch key, value := w.setting(); key {
		case "hugetlb_cma":
			area = someCMA.MatchString(value)
		case "hugetlb_cma_only":
			only = kernelTrue.MatchString(value)
		}
	}
	gigantic := pageSize > archDefault || size.Bytes(pageSize) >= size.GB
	return gigantic && area && !only
}

// overridden says why a pair for a size would have no effect in one of the entries.
func (c Config) overridden(pageSize size.PageSize) error {
	for _, e := range c.Entries {
		if counted, pages := sysctlCount(splitLine(e.Cmdline), c.ArchDefault); counted == pageSize && pages >= 0 {
			return fmt.Errorf("cannot add kernel arguments: %s has %s=%d, which the kernel applies after them. "+
				"Remove that argument", e.Name, sysctlKey, pages)
		}
		if SkippedForCMA(e.Cmdline, pageSize, c.ArchDefault) {
			return fmt.Errorf("cannot add kernel arguments: %s has hugetlb_cma=, with which the kernel reserves no %s "+
				"page at boot. Remove that argument, or leave the pool to the start hook", e.Name, pageSize)
		}
	}
	return nil
}
