package sizing

import (
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/size"
)

// A 64-bit processor maps a page with one 8-byte entry, and a table of entries takes at least 4kB.
const (
	tableEntry = 8
	tablePage  = size.PageSize(4 * size.KB)
)

// Footprint is what a segment costs on pages of one size.
type Footprint struct {
	PageSize size.PageSize
	// BufferPages covers shared_buffers alone, and Pages the whole segment.
	BufferPages, Pages size.Pages
	// Waste is the unused end of the last page.
	Waste size.Bytes
	// PageTables is the lowest level of the tables once every connection has touched every page.
	// Each has tables of its own.
	PageTables size.Bytes
}

// Weigh works out the Footprint of a segment.
func Weigh(need cluster.Need, pageSize size.PageSize, connections int) Footprint {
	pages := pageSize.Cover(need.Bytes)
	tables := tablePage.Cover(size.Bytes(pages) * tableEntry)
	return Footprint{
		PageSize: pageSize, BufferPages: pageSize.Cover(need.Buffers), Pages: pages,
		Waste: pageSize.Times(pages) - need.Bytes, PageTables: tablePage.Times(tables * size.Pages(connections)),
	}
}
