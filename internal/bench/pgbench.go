package bench

import (
	"context"
	"errors"
	"regexp"
	"runtime"
	"strconv"
	"syscall"

	"github.com/pghuge/pghuge/internal/cluster"
)

// load fills the tables, and has them written out so that no round competes with the writing.
func (c *scratch) load(ctx context.Context) error {
	err := c.serve(ctx, []string{"huge_pages=off"}, func(*cluster.Server) error {
		_, err := c.run(ctx, "pgbench", "--initialize", "--quiet", "--fillfactor=90",
			"--scale="+strconv.Itoa(c.settings.Scale))
		return err
	})
	if err == nil {
		_, err = c.run(ctx, "initdb", "--sync-only")
	}
	return err
}

// drive runs the workload once.
func (c *scratch) drive(ctx context.Context) (tps, latency float64, err error) {
	// pgbench needs a descriptor for each client. Go raises its own limit, and passes that on only once it is set anew.
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files) // pgbench says so if the limit is too low
	}
	s := c.settings
	output, err := c.run(ctx, "pgbench", "--builtin="+string(s.Workload), "--protocol=prepared",
		"--client="+strconv.Itoa(s.Clients),
		"--jobs="+strconv.Itoa(min(s.Clients, runtime.NumCPU())), "--time="+strconv.Itoa(s.Seconds))
	if err != nil {
		return 0, 0, err
	}
	return parseSummary(output)
}

var (
	// Before version 14 there is a second tps line, which includes the time to connect.
	tpsLine     = regexp.MustCompile(`(?m)^tps = (\d{1,12}\.\d+) \((?:without|excluding) `)
	latencyLine = regexp.MustCompile(`(?m)^latency average = (\d{1,12}\.\d+) ms`)
)

func parseSummary(output string) (tps, latency float64, err error) {
	figure := func(line *regexp.Regexp) (value float64) {
		if m := line.FindStringSubmatch(output); m != nil {
			value, _ = strconv.ParseFloat(m[1], 64)
		}
		return value
	}
	tps = figure(tpsLine)
	latency = figure(latencyLine)
	if tps == 0 || latency == 0 {
		return 0, 0, errors.New("pgbench reported no finished transaction: raise --seconds, or lower --clients")
	}
	return tps, latency, nil
}
