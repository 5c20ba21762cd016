package kernel

import (
	"fmt"
	"strconv"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// OvercommitKey is the sysctl of the surplus pages that the kernel may add to the default pool on demand.
const OvercommitKey = "vm.nr_overcommit_hugepages"

// mostOvercommit keeps "no limit", which is written as a huge number, from overflowing a sum.
const mostOvercommit = 1 << 40

func overcommitFile(pageSize size.PageSize) string {
	return poolsDir + "/" + dirName(pageSize) + "/nr_overcommit_hugepages"
}

// ReadOvercommit is how many surplus pages a pool may have.
func ReadOvercommit(root safefile.Root, pageSize size.PageSize) size.Pages {
	n, _ := number(root, overcommitFile(pageSize))
	return size.Pages(min(n, mostOvercommit))
}

// SetOvercommit changes that. Surplus pages that are in use stay until they are freed.
func SetOvercommit(root safefile.Root, pageSize size.PageSize, pages size.Pages) error {
	if err := root.Poke(overcommitFile(pageSize), strconv.FormatInt(int64(pages), 10)); err != nil {
		return fmt.Errorf("cannot set nr_overcommit_hugepages of the %s pool: %w", pageSize, err)
	}
	return nil
}

// ReadOvercommitLines lists the lines that set OvercommitKey at boot, in the order applied.
func ReadOvercommitLines(root safefile.Root) []Assignment {
	return readSysctl(root, sysctlFiles(root, sysctlDirs, "[^.]*.conf"), ParseOvercommit)
}

// ParseOvercommit finds them in one file.
func ParseOvercommit(content string) (found []Assignment) {
	for line, entry := range entries(content, "") {
		if entry.sysctlKey() == OvercommitKey {
			found = append(found, Assignment{Line: line, Pages: min(ParseCount(entry.value), mostOvercommit)})
		}
	}
	return found
}
