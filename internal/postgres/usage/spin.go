package usage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/proc"
)

// Spinning has perf watch backends for a while, and returns the share of their time in user space that went
// to waiting for a spinlock.
func Spinning(ctx context.Context, h machine.Host, i cluster.Instance, backends []int, period time.Duration) (float64, error) {
	switch {
	case !machine.CanActAs(i.Owner):
		return 0, fmt.Errorf("only root or %s can profile it", i.Owner.Name)
	case len(backends) == 0:
		return 0, errors.New("no client is connected")
	}
	dir, remove, err := h.Root.Scratch(nil)
	if err != nil {
		return 0, err
	}
	defer remove()
	data := dir + "/perf.data"
	if err := recordSurvivors(ctx, h, backends, period, data); err != nil {
		return 0, err
	}
	// Naming the samples means parsing whatever files the backends have mapped, which is no job for root.
	if err := errors.Join(os.Chown(data, i.Owner.UID, -1), os.Chmod(dir, 0o711)); err != nil {
		return 0, err
	}
	result, err := h.Run.Run(ctx, command.Spec{User: &i.Owner, Timeout: time.Minute, Args: []string{
		"perf", "report", "--input=" + data, "--stdio", "--quiet", "--fields=sample,symbol", "--sort=symbol",
	}})
	if err != nil {
		return 0, result.Explain(err)
	}
	spinning, all := countSamples(result.Stdout)
	if all == 0 {
		return 0, errors.New("its backends were idle")
	}
	return float64(spinning) / float64(all), nil
}

// recordSurvivors tries again without the backends that have ended, since perf refuses to start for the lack of one.
func recordSurvivors(ctx context.Context, h machine.Host, backends []int, period time.Duration, file string) error {
	for len(backends) > 0 {
		err := record(ctx, h, backends, period, file)
		survivors := slices.DeleteFunc(slices.Clone(backends), func(pid int) bool { return proc.Of(h.Root, pid).Title() == "" })
		if err == nil || len(survivors) == len(backends) {
			return err
		}
		backends = survivors
	}
	return errors.New("its clients have disconnected")
}

func record(ctx context.Context, h machine.Host, backends []int, period time.Duration, file string) error {
	var pids []string
	for _, pid := range backends {
		pids = append(pids, strconv.Itoa(pid))
	}
	// The owner gets to read the recording, so it holds neither kernel addresses nor other processes.
	// One buffer for each backend, and not one for each backend on each CPU,
	// keeps a large host within its limit on open files.
	result, err := h.Run.Run(ctx, command.Spec{Timeout: period + time.Minute, Args: []string{
		"perf", "record", "--event=cpu-clock:u", "--freq=99", "--per-thread", "--mmap-pages=4", "--no-buildid",
		"--no-buildid-cache",
		"--output=" + file, "--pid=" + strings.Join(pids, ","), "--", "sleep", fmt.Sprintf("%.3f", period.Seconds()),
	}})
	// If every backend ends early, perf saves what it has and then dies of the signal that it sent to sleep.
	if err != nil && !strings.Contains(result.Stderr, "Captured and wrote") {
		return result.Explain(err)
	}
	return nil
}

// countSamples reads lines such as "   412  [.] s_lock". The loop in s_lock does its waiting in perform_spin_delay.
func countSamples(report string) (spinning, all int64) {
	for line := range strings.Lines(report) {
		var samples uint32
		var symbol string
		if _, err := fmt.Sscanf(line, "%d [.] %s", &samples, &symbol); err != nil {
			continue
		}
		all += int64(samples)
		if symbol == "s_lock" || symbol == "perform_spin_delay" {
			spinning += int64(samples)
		}
	}
	return spinning, all
}
