// Package measure asks a cluster's own postgres how much shared memory its next start needs.
package measure

import (
	"context"
	"errors"
	"regexp"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/postgres/estimate"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/size"
)

// Need asks the binary. Where the next start may have one of several sets of options, the largest answer counts.
func Need(ctx context.Context, h probe.Prober, c *cluster.Cluster) cluster.Need {
	need := estimate.Need(c.Config)
	var largest size.Bytes
	for _, more := range append([][]string{nil}, c.Variants...) {
		bytes, err := segment(ctx, h, c, more...)
		largest = max(largest, bytes)
		if err != nil {
			need.Err = err
			_, need.Rejected = errors.AsType[censor.FatalError](err)
			return need
		}
	}
	need.Bytes = largest
	need.Rings = rings(ctx, h, c)
	return need
}

var (
	loggedSize = regexp.MustCompile(`invoking IpcMemoryCreate\(size=(\d{1,18})\)`)
	shownSize  = regexp.MustCompile(`(?m)^(\d{1,12})$`)
)

// segment runs a probe with two settings that make it log the segment's size and then give up before allocating.
// Unlike `postgres -C`, that gives bytes, and works before version 15.
func segment(ctx context.Context, h probe.Prober, c *cluster.Cluster, more ...string) (size.Bytes, error) {
	p := probe.Spec{Settings: append([]string{"ssl=off"}, more...), Furnished: len(c.Libraries()) > 0}
	answer := func(r command.Result) []string { return loggedSize.FindStringSubmatch(r.Stderr) }
	unit := size.Bytes(1)
	switch {
	case c.Version > cluster.NewestTested: // only the documented way can be counted on
		p.First = []string{"-C", "shared_memory_size"}
		answer = func(r command.Result) []string { return shownSize.FindStringSubmatch(r.Stdout) }
		unit = size.MB
	case c.Version == 12: // early minors accept that pair and allocate, so deny them the address space instead
		p.Settings = append(p.Settings, "log_min_messages=debug3", "shared_memory_type=mmap", "huge_pages=off")
		p.Wrapper = []string{"/bin/sh", "-c", `ulimit -v 131072 && exec "$@"`, "sh"}
	default:
		p.Settings = append(p.Settings, "log_min_messages=debug3", "shared_memory_type=sysv", "huge_pages=on")
	}
	p.Answered = func(r command.Result) bool { return answer(r) != nil }
	result, err := h.Probe(ctx, c, p)
	if m := answer(result); m != nil {
		return size.Bytes(parse.Int(m[1])) * unit, nil
	}
	return 0, censor.For(ctx, h.Host, c.Instance).WithComplaint(err, result.Stderr)
}
