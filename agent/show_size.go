package agent

import (
	"context"
	"os"
	"slices"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres/measure"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

func showSize(ctx context.Context, t *tools, r request) report.Result {
	flags := r.Options.Flags
	asked := r.Size
	settings, err := asked.Parse()
	if err != nil {
		return report.Failed(report.Usage(err))
	}
	segment := measure.Suppose(ctx, t.env.Host, flags.BinDir, settings)
	if err := context.Cause(ctx); err != nil {
		return report.Failed(err)
	}
	result := report.Result{Size: report.NewSize(segment, asked.Connections, pageSizes(t.root, flags.PageSize))}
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
