package report

import (
	"fmt"

	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/postgres/measure"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/sizing"
)

// Size is the result of `pghuge size`.
type Size struct {
	Buffers      size.Bytes `json:"shared_buffers_bytes"`
	Connections  int        `json:"connections"`
	SharedMemory size.Bytes `json:"shared_memory_bytes"`
	Sizing       string     `json:"sizing"`
	// Why says what made it an estimate.
	Why       *string     `json:"estimate_reason"`
	Version   *int        `json:"version"`
	BinDir    *string     `json:"bindir"`
	PageSizes []footprint `json:"page_sizes"`
}

type footprint struct {
	PageSize    size.PageSize `json:"page_size_bytes"`
	BufferPages size.Pages    `json:"shared_buffers_pages"`
	Pages       size.Pages    `json:"pages_needed"`
	Waste       size.Bytes    `json:"waste_bytes"`
	PageTables  size.Bytes    `json:"page_tables_bytes"`
}

// NewSize weighs a segment on each of the page sizes.
func NewSize(segment measure.Supposed, connections int, pageSizes []size.PageSize) *Size {
	s := &Size{Buffers: segment.Buffers, Connections: connections, SharedMemory: segment.Bytes,
		Sizing: sizingMethod(segment.Err)}
	if segment.Err != nil {
		s.Why = orNull(segment.Err.Error())
	} else {
		s.Version = &segment.Version
		s.BinDir = &segment.BinDir
	}
	for _, pageSize := range pageSizes {
		s.PageSizes = append(s.PageSizes, footprint(sizing.Weigh(segment.Need, pageSize, connections)))
	}
	return s
}

// Size prints a row for each page size.
func (p *Printer) Size(s *Size) {
	segment := fmt.Sprintf("%s, measured by PostgreSQL %s in %s", s.SharedMemory, shown(s.Version), shown(s.BinDir))
	if s.Why != nil {
		segment = fmt.Sprintf("about %s, an estimate from above (%s)", s.SharedMemory, *s.Why)
	}
	p.rows([]row{{"shared_buffers", s.Buffers.Exact()}, {"whole segment", segment}})
	const columns = "%-9s  %14s  %14s  %9s  %11s"
	p.styled(bold, "\n"+columns, "page size", "buffer pages", "segment pages", "rounding", "page tables")
	for _, f := range s.PageSizes {
		p.Line(columns, f.PageSize, grouped(f.BufferPages), grouped(f.Pages), f.Waste, f.PageTables)
	}
	p.Line("\nA pool needs the segment's pages. Page tables are for %s, once each has touched every page.",
		plural.Of(s.Connections, "connection"))
}

// grouped writes 61,440.
func grouped(n size.Pages) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
