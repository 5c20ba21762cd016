package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/bench"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/report"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
)

// benchFlags is the flags of bench as typed.
type benchFlags struct {
	settings                                bench.Settings
	sharedBuffers, user, dir, save, compare string
	tolerance                               float64
}

func (c *commandLine) benchCommand() *cobra.Command {
	var given benchFlags
	var cmd *cobra.Command
	cmd = c.command("bench", "Measure small pages against huge pages, on a throwaway cluster", cobra.NoArgs,
		func(ctx context.Context, t *tools, r request) report.Result {
			if err := given.check(cmd, r.Options.Flags); err != nil {
				return report.Failed(report.Usage(err))
			}
			shown, err := runBench(ctx, t, r, given)
			return report.Result{Bench: shown, Err: err}
		})
	cmd.Long = cmd.Short + ".\n\nIt loads every CPU for some minutes. To gate a kernel upgrade, run it with --save before\nand with --compare after."
	f := cmd.Flags()
	f.StringVar((*string)(&given.settings.Workload), "workload", "",
		"run pgbench's script `NAME`: simple-update or select-only (default simple-update)")
	f.StringVar(&given.sharedBuffers, "shared-buffers", "",
		"give the server `SIZE` of buffers (default 1.25GB a CPU, at most an eighth of RAM)")
	f.IntVar(&given.settings.Scale, "scale", 0, "load `N` times 100,000 rows (default: what fills the buffers)")
	f.IntVar(&given.settings.Clients, "clients", 0, "run `N` clients (default 10.7 a CPU, and 2 a CPU for select-only)")
	f.IntVar(&given.settings.Rounds, "rounds", 0, "measure each kind of page `N` times (default 5)")
	f.IntVar(&given.settings.Seconds, "seconds", 0, "measure for `N` seconds each time (default 10)")
	f.StringVar(&given.user, "user", "",
		"run the server as user `NAME` (default: the first of discovery.owners, else nobody)")
	f.StringVar(&given.dir, "dir", "/var/tmp", "keep the data in a new directory below `DIR`")
	f.StringVar(&given.save, "save", "", "save the result in `FILE`, for --compare")
	f.StringVar(&given.compare, "compare", "", "repeat the run saved in `FILE`, and fail if throughput has fallen")
	f.Float64Var(&given.tolerance, "tolerance", 0,
		"with --compare, accept a fall of up to `PERCENT`, even beyond the noise")
	return cmd
}

func (given *benchFlags) check(cmd *cobra.Command, common policies.Flags) (err error) {
	for _, name := range []string{"scale", "clients", "rounds", "seconds"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "0" {
			return fmt.Errorf("--%s cannot be %q: give a value, or leave the flag out", name, flag.Value)
		}
	}
	if given.sharedBuffers != "" {
		if given.settings.SharedBuffers, err = size.Parse(given.sharedBuffers); err != nil {
			return fmt.Errorf("--shared-buffers: %w", err)
		}
		given.settings.SharedBuffers = max(given.settings.SharedBuffers, 1) // "0MB" is too little, and not the default
	}
	switch {
	case len(common.PGData)+len(common.Clusters) > 0:
		return errors.New("bench makes a cluster of its own and touches no other: leave out --pgdata and --cluster")
	case !(given.tolerance >= 0 && given.tolerance < 100):
		return fmt.Errorf("--tolerance: %v is not a percentage from 0 to below 100", given.tolerance)
	case given.tolerance != 0 && given.compare == "":
		return errors.New("--tolerance needs --compare")
	}
	given.dir, given.save, given.compare = absolute(given.dir), absolute(given.save), absolute(given.compare)
	given.settings.PageSize = common.PageSize
	return given.settings.Check()
}

func benchHost(t *tools) bench.Host {
	return bench.Host{Host: t.host.Host, Log: t.log, PoolLock: t.host.Locks.Short}
}

func runBench(ctx context.Context, t *tools, r request, given benchFlags) (*report.Bench, error) {
	if err := needRoot(t.root, r.command); err != nil {
		return nil, err
	}
	release, err := t.host.Locks.Exclusive(ctx)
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
	if bar.End(); err != nil {
		return nil, classifyBench(err)
	}

	shown := report.Bench{Result: result, Gain: result.Gain()}
	t.out.Bench(shown)
	if given.save != "" {
		err = saveBench(t, given.save, result)
	}
	if job.Baseline != nil {
		shown.Comparison = new(result.Compare(*job.Baseline, given.tolerance))
		if t.out.Comparison(shown); len(shown.Comparison.Regressed) > 0 {
			err = regression(shown, given.compare)
		}
	}
	return &shown, err
}

// benchJob gathers what the run needs, so that a bad file name does not cost a whole benchmark.
func benchJob(ctx context.Context, t *tools, options policies.Options, given benchFlags) (job bench.Job, err error) {
	if options.Policy, err = readPolicy(t.root, options.Flags.PolicyFile); err != nil {
		return job, err
	}
	policy := options.Policy
	job = bench.Job{
		Settings: given.settings, BinDir: options.Flags.BinDir, Dir: given.dir,
		Budget: bench.Budget{Budget: kernel.Budget{MaxPercent: policy.MaxMemoryPercent, MinFree: policy.MinFreeMemory}},
	}
	if given.compare == "" {
		job.Settings = job.Settings.Over(bench.Settings{PageSize: policy.PageSize})
	} else if job.Baseline, err = loadBaseline(t.root, given.compare); err != nil {
		return job, report.Refusal(finding.BaselineInvalid, fmt.Errorf("cannot compare with %s: %w", given.compare, err))
	}
	if err := checkSave(t.root, given); err != nil {
		return job, report.Usage(fmt.Errorf("--save: %w", err))
	}
	if job.User, err = benchUser(ctx, t, given.user, policy.Owners); err != nil {
		return job, report.Usage(fmt.Errorf("%w: name an unprivileged one with --user", err))
	}
	found, err := t.host.Discover(ctx, options.Query(policies.State{}))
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
		if user, err = t.host.LookupUser(ctx, name); err == nil && user.UID == 0 {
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

func checkSave(root safefile.Root, given benchFlags) error {
	if given.save == "" {
		return nil
	}
	if given.save == given.compare {
		return errors.New("that would overwrite the baseline, even with a regression: name another file")
	}
	if info, err := os.Lstat(root.Path(given.save)); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one", given.save)
	}
	return root.Access(filepath.Dir(given.save)+"/.", unix.W_OK)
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
