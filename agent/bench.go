package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/agent/cli"
	"github.com/pghuge/pghuge/internal/bench"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/state"
)

func benchHost(t *tools) bench.Host {
	return bench.Host{Host: t.env.Host, Log: t.log, PoolLock: t.env.Locks.Short}
}

func showBench(ctx context.Context, t *tools, r request) report.Result {
	given := r.Bench
	if err := given.Check(r.Options.Flags); err != nil {
		return report.Failed(report.Usage(err))
	}
	shown, err := runBench(ctx, t, r, given)
	return report.Result{Bench: shown, Err: err}
}

func runBench(ctx context.Context, t *tools, r request, given cli.BenchFlags) (*report.Bench, error) {
	if err := needRoot(t.root, r.Command); err != nil {
		return nil, err
	}
	release, err := t.env.Locks.Exclusive(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := benchHost(t).Recover(ctx); err != nil {
		return nil, err
	}
	job, err := benchJob(ctx, t, r.Options, given)
	if err != nil {
		return nil, err
	}
	bar := report.NewProgressBar(t.stderr)
	job.Progress = bar.Show
	result, err := benchHost(t).Measure(ctx, job)
	bar.End()
	if err != nil {
		return nil, classifyBench(err)
	}

	shown := report.Bench{Result: result, Gain: result.Gain()}
	t.out.Bench(shown)
	if given.Save != "" {
		err = saveBench(t, given.Save, result)
	}
	if job.Baseline != nil {
		shown.Comparison = new(result.Compare(*job.Baseline, given.Tolerance))
		t.out.Comparison(shown)
		if len(shown.Comparison.Regressed) > 0 {
			err = regression(shown, given.Compare)
		}
	}
	return &shown, err
}

// benchJob gathers what the run needs, so that a bad file name does not cost a whole benchmark.
func benchJob(ctx context.Context, t *tools, options config.Options, given cli.BenchFlags) (job bench.Job, err error) {
	if options.Policy, err = readPolicy(t.root, options.Flags.PolicyFile); err != nil {
		return job, err
	}
	policy := options.Policy
	job = bench.Job{
		Settings: given.Settings, BinDir: options.Flags.BinDir, Dir: given.Dir,
		Budget: bench.Budget{Budget: kernel.Budget{MaxPercent: policy.MaxMemoryPercent, MinFree: policy.MinFreeMemory}},
	}
	if given.Compare == "" {
		job.Settings = job.Settings.Over(bench.Settings{PageSize: policy.PageSize})
	} else if job.Baseline, err = loadBaseline(t.root, given.Compare); err != nil {
		return job, report.Refusal(finding.BaselineInvalid, fmt.Errorf("cannot compare with %s: %w", given.Compare, err))
	}
	if err := checkSave(t.root, given); err != nil {
		return job, report.Usage(fmt.Errorf("--save: %w", err))
	}
	if job.User, err = benchUser(ctx, t, given.User, policy.Owners); err != nil {
		return job, report.Usage(fmt.Errorf("%w: name an unprivileged one with --user", err))
	}
	found, _, err := launchers.Discover(ctx, t.env.Host, options.Query(state.State{}))
	for _, c := range found.Clusters {
		if c.Server != nil && !c.Server.Huge {
			job.Budget.Untouched += c.Server.Segment.Length - c.Server.Segment.Resident
		}
		if c.Server != nil {
			t.log.Warn("a cluster is running: it and the benchmark will slow each other down", "cluster", c.Name)
		}
	}
	return job, err
}

func benchUser(ctx context.Context, t *tools, name string, owners []string) (user safefile.User, err error) {
	names := []string{name}
	if name == "" {
		names = append(slices.Clone(owners), "nobody")
	}
	for _, name := range names {
		if user, err = t.env.LookupUser(ctx, name); err == nil && user.UID == 0 {
			err = fmt.Errorf("user %s is root, and PostgreSQL never runs as root", name)
		}
		if err == nil {
			break
		}
	}
	return user, err
}

func loadBaseline(root safefile.Root, path string) (*bench.Result, error) {
	data, err := root.ReadFile(path)
	if err != nil {
		return nil, err
	}
	baseline, err := bench.Decode(data)
	return &baseline, err
}

func checkSave(root safefile.Root, given cli.BenchFlags) error {
	if given.Save == "" {
		return nil
	}
	if given.Save == given.Compare {
		return errors.New("that would overwrite the baseline, even with a regression: name another file")
	}
	if info, err := os.Lstat(root.Path(given.Save)); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one", given.Save)
	}
	return root.Access(filepath.Dir(given.Save)+"/.", unix.W_OK)
}

func saveBench(t *tools, path string, result bench.Result) error {
	data, err := result.Encode()
	if err == nil {
		err = t.root.Put(path, data, 0o644)
	}
	if err == nil {
		t.out.Line("Saved. `pghuge bench --compare %s` repeats this run and compares.", path)
	}
	return err
}

func regression(r report.Bench, baseline string) error {
	var falls []string
	for _, side := range r.Comparison.Regressed {
		change := r.Comparison.On(side).TPS
		falls = append(falls, fmt.Sprintf("by %.1f%% on %s pages (noise ±%.1f%%)", -change.Percent, r.PageSize(side),
			change.Noise))
	}
	advice := "Make sure that nothing else was running, and hold the upgrade back"
	if !slices.Contains(r.Comparison.Regressed, bench.Huge) {
		advice = "On huge pages no fall shows, and `pghuge apply` puts the clusters there"
	}
	return report.Refusal(finding.Regression,
		fmt.Errorf("against %s, throughput fell %s. %s", baseline, strings.Join(falls, " and "), advice))
}

func classifyBench(err error) error {
	switch {
	case errors.Is(err, bench.ErrUnsupported):
		return report.Refusal(finding.BenchUnsupported, err)
	case errors.Is(err, bench.ErrNoRoom):
		return report.Refusal(finding.BenchNoRoom, err)
	case errors.Is(err, bench.ErrNotComparable):
		return report.Refusal(finding.NotComparable, err)
	case errors.Is(err, bench.ErrDisturbed):
		return report.Refusal(finding.Drift, err)
	}
	return err
}
