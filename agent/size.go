package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
)

// PostgreSQL's own limits.
const (
	leastBuffers, mostBuffers = 128 * size.KB, 8*size.TB - 8*size.KB
	mostConnections           = 1<<18 - 1
)

type reportSize struct {
	Buffers      size.Bytes `json:"shared_buffers_bytes"`
	Connections  int        `json:"connections"`
	SharedMemory size.Bytes `json:"shared_memory_bytes"`
	Sizing       string     `json:"sizing"`
	// Why says what made it an estimate.
	Why       *string           `json:"estimate_reason"`
	Version   *int              `json:"version"`
	BinDir    *string           `json:"bindir"`
	PageSizes []reportFootprint `json:"page_sizes"`
}

type reportFootprint struct {
	PageSize    size.PageSize `json:"page_size_bytes"`
	BufferPages size.Pages    `json:"shared_buffers_pages"`
	Pages       size.Pages    `json:"pages_needed"`
	Waste       size.Bytes    `json:"waste_bytes"`
	PageTables  size.Bytes    `json:"page_tables_bytes"`
}

// supposition is the cluster that size is asked about.
type supposition struct {
	buffers     string
	connections int
	settings    []string
}

func (s *session) sizeCommand() *cobra.Command {
	var asked supposition
	cmd := s.command("size", "Work out the pages and page tables for a cluster that does not exist yet", cobra.NoArgs,
		func(ctx context.Context, _ []string) error { return s.size(ctx, asked) })
	cmd.Flags().StringVar(&asked.buffers, "shared-buffers", "", "suppose shared_buffers of `SIZE`, such as 120GB (required)")
	cmd.Flags().IntVar(&asked.connections, "connections", 100, "suppose `N` connections, and max_connections to match")
	cmd.Flags().StringArrayVar(&asked.settings, "set", nil, "suppose another setting, as `NAME=VALUE` (repeatable)")
	return cmd
}

var assignment = regexp.MustCompile(`^([a-zA-Z_][\w.]*)=(.*)$`)

func (a supposition) parse() (settings []pgconf.Setting, err error) {
	if a.buffers == "" {
		return nil, errors.New("--shared-buffers is required, such as --shared-buffers 120GB")
	}
	// PostgreSQL would read blocks where we would read bytes.
	if _, err := strconv.ParseFloat(a.buffers, 64); err == nil {
		return nil, fmt.Errorf("--shared-buffers: %s has no unit: write it like 512MB or 120GB", a.buffers)
	}
	buffers, err := size.Parse(a.buffers)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--shared-buffers: %w", err)
	case buffers < leastBuffers || buffers > mostBuffers:
		return nil, fmt.Errorf("--shared-buffers: PostgreSQL takes from 128kB to just under 8TB, and not %s", a.buffers)
	case a.connections < 1 || a.connections > mostConnections:
		return nil, fmt.Errorf("--connections: PostgreSQL takes from 1 to %d, and not %d", mostConnections, a.connections)
	}
	for _, text := range a.settings {
		m := assignment.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("--set: %q is not NAME=VALUE", text)
		}
		name := strings.ToLower(m[1])
		if name == "shared_buffers" || name == "max_connections" {
			return nil, fmt.Errorf("--set: give %s with --shared-buffers and --connections", name)
		}
		settings = append(settings, pgconf.Setting{Name: name, Value: m[2]})
	}
	return append(settings,
		pgconf.Setting{Name: "shared_buffers", Value: fmt.Sprintf("%dkB", buffers/size.KB)},
		pgconf.Setting{Name: "max_connections", Value: strconv.Itoa(a.connections)}), nil
}

func (s *session) size(ctx context.Context, asked supposition) error {
	settings, err := asked.parse()
	if err != nil {
		return usage(err)
	}
	segment := s.host.Suppose(ctx, s.options.Flags.BinDir, settings)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	r := &reportSize{Buffers: segment.Buffers, Connections: asked.connections, SharedMemory: segment.Bytes, Sizing: "exact"}
	if segment.Err != nil {
		r.Sizing, r.Why = "estimate", orNull(segment.Err.Error())
	} else {
		r.Version, r.BinDir = &segment.Version, &segment.BinDir
	}
	for _, pageSize := range s.pageSizes() {
		r.PageSizes = append(r.PageSizes, reportFootprint(policies.Weigh(segment.Need, pageSize, asked.connections)))
	}
	s.report.Size = r
	s.out.size(r)
	return nil
}

// pageSizes is the usual three, since the plan may be for another host, and whatever else this one has or was asked for.
func (s *session) pageSizes() []size.PageSize {
	sizes := []size.PageSize{4 << 10, 2 << 20, 1 << 30, size.PageSize(os.Getpagesize())}
	pools, _ := kernel.ReadPools(s.root)
	for _, pool := range pools {
		sizes = append(sizes, pool.Size)
	}
	if asked := s.options.Flags.PageSize; asked != 0 {
		sizes = append(sizes, asked)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

func (p *printer) size(r *reportSize) {
	segment := fmt.Sprintf("%s, measured by PostgreSQL %s in %s", r.SharedMemory, shown(r.Version), shown(r.BinDir))
	if r.Why != nil {
		segment = fmt.Sprintf("about %s, an estimate from above (%s)", r.SharedMemory, *r.Why)
	}
	p.rows([]row{{"shared_buffers", r.Buffers.Exact()}, {"whole segment", segment}})
	const columns = "%-9s  %14s  %14s  %9s  %11s"
	p.styled(bold, "\n"+columns, "page size", "buffer pages", "segment pages", "rounding", "page tables")
	for _, f := range r.PageSizes {
		p.line(columns, f.PageSize, grouped(f.BufferPages), grouped(f.Pages), f.Waste, f.PageTables)
	}
	p.line("\nA pool needs the segment's pages. Page tables are for %s, once each has touched every page.", plural(r.Connections, "connection"))
}

// grouped writes 61,440.
func grouped(n size.Pages) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
