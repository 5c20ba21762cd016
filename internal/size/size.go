// Package size keeps bytes, page counts and page sizes apart, and reads and
// writes them the way people spell them.
package size

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// Bytes is an amount of memory.
type Bytes int64

// Pages is a number of pages of some PageSize.
type Pages int64

// PageSize is the length of one page in bytes.
type PageSize int64

// Units are powers of 1024, as in PostgreSQL and the kernel.
const (
	KB Bytes = 1 << (10 * (iota + 1))
	MB
	GB
	TB
)

// largest is far above any machine, and low enough that sums cannot overflow.
const largest = 4096 * TB

var spelling = regexp.MustCompile(`^(?i)([0-9]{1,20}(?:\.[0-9]{1,20})?)[\s\p{Zs}]*(?:([kmgt])(?:i?b|i)?|(b|bytes?))?$`)

// Parse reads a size such as 2M, 2MB, "2 MiB", 2048kB or 1.5GB. A bare number is bytes.
func Parse(text string) (Bytes, error) {
	m := spelling.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size: write a number and a unit, such as 512MB or 1.5GB", text)
	}
	unit := map[string]Bytes{"": 1, "k": KB, "m": MB, "g": GB, "t": TB}[strings.ToLower(m[2])]
	exact, _ := new(big.Rat).SetString(m[1])
	if unit == 1 && !exact.IsInt() {
		return 0, fmt.Errorf("%q is a fraction of a byte: add a unit, such as %sGB", text, m[1])
	}
	exact.Mul(exact, big.NewRat(int64(unit), 1))
	if exact.Cmp(big.NewRat(int64(largest), 1)) > 0 {
		return 0, fmt.Errorf("%q is more than %s: check the unit", text, largest.Exact())
	}
	return Bytes(new(big.Int).Quo(exact.Num(), exact.Denom()).Int64()), nil
}

// ParsePageSize reads a size that must be a power of two.
func ParsePageSize(text string) (PageSize, error) {
	b, err := Parse(text)
	if err != nil {
		return 0, err
	}
	if b < 4*KB || b&(b-1) != 0 {
		return 0, fmt.Errorf("%q is not a page size: write a power of two with its unit, such as 2MB or 1GB", text)
	}
	return PageSize(b), nil
}

// String rounds for a reader: "4.1 GiB".
func (b Bytes) String() string {
	switch magnitude := max(b, -b); {
	case magnitude >= TB:
		return fmt.Sprintf("%.1f TiB", float64(b)/float64(TB))
	case magnitude >= GB:
		return fmt.Sprintf("%.1f GiB", float64(b)/float64(GB))
	case magnitude >= MB:
		return fmt.Sprintf("%.0f MiB", float64(b)/float64(MB))
	case magnitude >= KB:
		return fmt.Sprintf("%.0f KiB", float64(b)/float64(KB))
	}
	return fmt.Sprintf("%d B", int64(b))
}

// Exact spells b without loss, in the units of postgresql.conf: "15900MB".
func (b Bytes) Exact() string {
	for _, u := range []struct {
		size Bytes
		name string
	}{{TB, "TB"}, {GB, "GB"}, {MB, "MB"}, {KB, "kB"}} {
		if b != 0 && b%u.size == 0 {
			return fmt.Sprintf("%d%s", b/u.size, u.name)
		}
	}
	return fmt.Sprintf("%dB", int64(b))
}

// String is the spelling that PostgreSQL accepts: "2MB".
func (s PageSize) String() string { return Bytes(s).Exact() }

// Cover is the number of pages that hold b. It is 0 on a kernel without huge pages, where s is.
func (s PageSize) Cover(b Bytes) Pages {
	if s == 0 {
		return 0
	}
	return Pages((int64(b) + int64(s) - 1) / int64(s))
}

// Times is the memory in n pages.
func (s PageSize) Times(n Pages) Bytes { return Bytes(int64(s) * int64(n)) }

// Count spells n pages for a reader: "1 page of 1GB".
func (s PageSize) Count(n Pages) string {
	if n == 1 {
		return "1 page of " + s.String()
	}
	return fmt.Sprintf("%d pages of %s", n, s)
}
