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
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
)

// PostgreSQL's own limits.
const (
	leastBuffers, mostBuffers = 128 * size.KB, 8*size.TB - 8*size.KB
	mostConnections           = 1<<18 - 1
)

// supposition is the cluster that size is asked about.
type supposition struct {
	buffers     string
	connections int
	settings    []string
}

func (c *commandLine) sizeCommand() *cobra.Command {
	var asked supposition
	cmd := c.command("size", "Work out the pages and page tables for a cluster that does not exist yet", cobra.NoArgs,
		func(ctx context.Context, t *tools, r request) report.Result {
			return showSize(ctx, t, r.Options.Flags, asked)
		})
	cmd.Flags().StringVar(&asked.buffers, "shared-buffers", "",
		"suppose shared_buffers of `SIZE`, such as 120GB (required)")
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

func showSize(ctx context.Context, t *tools, flags policies.Flags, asked supposition) report.Result {
	settings, err := asked.parse()
	if err != nil {
		return report.Failed(report.Usage(err))
	}
	segment := t.host.Suppose(ctx, flags.BinDir, settings)
	if err := context.Cause(ctx); err != nil {
		return report.Failed(err)
	}
	result := report.Result{Size: report.NewSize(segment, asked.connections, pageSizes(t.root, flags.PageSize))}
	t.out.Size(result.Size)
	return result
}

// pageSizes is the usual three, since the plan may be for another host, and whatever else this one has or was asked for.
func pageSizes(root safefile.Root, asked size.PageSize) []size.PageSize {
	sizes := []size.PageSize{4 << 10, 2 << 20, 1 << 30, size.PageSize(os.Getpagesize())}
	pools, _ := kernel.ReadPools(root)
	for _, pool := range pools {
		sizes = append(sizes, pool.Size)
	}
	if asked != 0 {
		sizes = append(sizes, asked)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}
