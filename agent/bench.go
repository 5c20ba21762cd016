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
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// benchFlags is the flags of bench as typed.
type benchFlags struct {
	settings                                bench.Settings
	sharedBuffers, user, dir, save, compare string
	tolerance                               float64
}

func (s *session) benchCommand() *cobra.Command {
	var given benchFlags
	var cmd *cobra.Command
	cmd = s.command("bench", "Measure small pages against huge pages, on a throwaway cluster", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if err := s.checkBenchFlags(cmd, &given); err != nil {
			return usage(err)
		}
		return s.bench(ctx, given)
	})
	cmd.Long = cmd.Short + ".\n\nIt loads every CPU for some minutes. To gate a kernel upgrade, run it with --save before\nand with --compare after."
	f := cmd.Flags()
	f.StringVar((*string)(&given.settings.Workload), "workload", "", "run pgbench's script `NAME`: simple-update or select-only (default simple-update)")
	f.StringVar(&given.sharedBuffers, "shared-buffers", "", "give the server `SIZE` of buffers (default 1.25GB a CPU, at most an eighth of RAM)")
	f.IntVar(&given.settings.Scale, "scale", 0, "load `N` times 100,000 rows (default: what fills the buffers)")
	f.IntVar(&given.settings.Clients, "clients", 0, "run `N` clients (default 10.7 a CPU, and 2 a CPU for select-only)")
	f.IntVar(&given.settings.Rounds, "rounds", 0, "measure each kind of page `N` times (default 5)")
	f.IntVar(&given.settings.Seconds, "seconds", 0, "measure for `N` seconds each time (default 10)")
	f.StringVar(&given.user, "user", "", "run the server as user `NAME` (default: the first of discovery.owners, else nobody)")
	f.StringVar(&given.dir, "dir", "/var/tmp", "keep the data in a new directory below `DIR`")
	f.StringVar(&given.save, "save", "", "save the result in `FILE`, for --compare")
	f.StringVar(&given.compare, "compare", "", "repeat the run saved in `FILE`, and fail if throughput has fallen")
	f.Float64Var(&given.tolerance, "tolerance", 0, "with --compare, accept a fall of up to `PERCENT`, even beyond the noise")
	return cmd
}

func (s *session) checkBenchFlags(cmd *cobra.Command, given *benchFlags) (err error) {
	// An unset shell variable must not turn into a default, least of all into a gate that compares nothing.
	for _, name := range []string{"workload", "shared-buffers", "scale", "clients", "rounds", "seconds", "user", "dir", "save", "compare"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && slices.Contains([]string{"", "0"}, flag.Value.String()) {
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
	case len(s.flags.pgdata)+len(s.flags.clusters) > 0:
		return errors.New("bench makes a cluster of its own and touches no other: leave out --pgdata and --cluster")
	case !(given.tolerance >= 0 && given.tolerance < 100):
		return fmt.Errorf("--tolerance: %v is not a percentage from 0 to below 100", given.tolerance)
	case given.tolerance != 0 && given.compare == "":
		return errors.New("--tolerance needs --compare")
	}
	given.dir, given.save, given.compare = absolute(given.dir), absolute(given.save), absolute(given.compare)
	given.settings.PageSize = s.options.Flags.PageSize
	return given.settings.Check()
}

func (s *session) benchHost() bench.Host {
	return bench.Host{Host: s.host.Host, Log: s.log, PoolLock: s.host.Locks.Short}
}

func (s *session) bench(ctx context.Context, given benchFlags) error {
	if err := s.needRoot(); err != nil {
		return err
	}
	release, err := s.host.Locks.Exclusive(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := s.benchHost().Recover(ctx); err != nil {
		return err
	}
	job, err := s.benchJob(ctx, given)
	if err != nil {
		return err
	}
	bar := newProgressBar(s.stderr)
	job.Progress = bar.show
	result, err := s.benchHost().Measure(ctx, job)
	if bar.end(); err != nil {
		return classifyBench(err)
	}

	shown := benchReport{Result: result, Gain: result.Gain()}
	s.out.benchResult(shown)
	if given.save != "" {
		err = s.saveBench(given.save, result)
	}
	if job.Baseline != nil {
		comparison := result.Compare(*job.Baseline, given.tolerance)
		shown.Comparison = &comparison
		s.out.benchComparison(shown)
		if len(comparison.Regressed) > 0 {
			err = regression(shown, given.compare)
		}
	}
	s.report.Bench = &shown
	return err
}

// benchJob gathers what the run needs, so that a bad file name does not cost a whole benchmark.
func (s *session) benchJob(ctx context.Context, given benchFlags) (job bench.Job, err error) {
	if err := s.readPolicy(); err != nil {
		return job, err
	}
	policy := s.options.Policy
	job = bench.Job{
		Settings: given.settings, BinDir: s.options.Flags.BinDir, Dir: given.dir,
		Budget: bench.Budget{MaxPercent: policy.MaxMemoryPercent, MinFree: policy.MinFreeMemory},
	}
	if given.compare == "" {
		job.Settings = job.Settings.Over(bench.Settings{PageSize: policy.PageSize})
	} else if job.Baseline, err = s.loadBaseline(given.compare); err != nil {
		return job, refusal(idBaselineInvalid, fmt.Errorf("cannot compare with %s: %w", given.compare, err))
	}
	if err := s.checkSave(given); err != nil {
		return job, usage(fmt.Errorf("--save: %w", err))
	}
	if job.User, err = s.benchUser(ctx, given.user); err != nil {
		return job, usage(fmt.Errorf("%w: name an unprivileged one with --user", err))
	}
	found, err := s.host.Discover(ctx, s.options.Query(s.state))
	for _, c := range found.Clusters {
		if c.Server != nil && !c.Server.Huge {
			job.Budget.Untouched += c.Server.Segment.Length - c.Server.Segment.Resident
		}
		if c.Server != nil {
			s.log.Warn("a cluster is running: it and the benchmark will slow each other down", "cluster", c.Name)
		}
	}
	return job, err
}

func (s *session) benchUser(ctx context.Context, name string) (user safefile.User, err error) {
	names := []string{name}
	if name == "" {
		names = append(slices.Clone(s.options.Policy.Owners), "nobody")
	}
	for _, name := range names {
		if user, err = s.host.LookupUser(ctx, name); err == nil && user.UID == 0 {
			err = fmt.Errorf("user %s is root, and PostgreSQL never runs as root", name)
		}
		if err == nil {
			break
		}
	}
	return user, err
}

func (s *session) loadBaseline(path string) (*bench.Result, error) {
	data, err := s.root.ReadFile(path)
	if err != nil {
		return nil, err
	}
	baseline, err := bench.Decode(data)
	return &baseline, err
}

func (s *session) checkSave(given benchFlags) error {
	if given.save == "" {
		return nil
	}
	if given.save == given.compare {
		return errors.New("that would overwrite the baseline, even with a regression: name another file")
	}
	if info, err := os.Lstat(s.root.Path(given.save)); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one", given.save)
	}
	return s.root.Access(filepath.Dir(given.save)+"/.", unix.W_OK)
}

func (s *session) saveBench(path string, result bench.Result) error {
	data, err := result.Encode()
	if err == nil {
		err = s.root.Put(path, data, 0o644)
	}
	if err == nil {
		s.out.line("Saved. `pghuge bench --compare %s` repeats this run and compares.", path)
	}
	return err
}

func regression(r benchReport, baseline string) error {
	var falls []string
	for _, side := range r.Comparison.Regressed {
		change := r.Comparison.On(side).TPS
		falls = append(falls, fmt.Sprintf("by %.1f%% on %s pages (noise ±%.1f%%)", -change.Percent, r.PageSize(side), change.Noise))
	}
	advice := "Make sure that nothing else was running, and hold the upgrade back"
	if !slices.Contains(r.Comparison.Regressed, bench.Huge) {
		advice = "On huge pages no fall shows, and `pghuge apply` puts the clusters there"
	}
	return refusal(idRegression, fmt.Errorf("against %s, throughput fell %s. %s", baseline, strings.Join(falls, " and "), advice))
}

func classifyBench(err error) error {
	switch {
	case errors.Is(err, bench.ErrUnsupported):
		return refusal(idBenchUnsupported, err)
	case errors.Is(err, bench.ErrNoRoom):
		return refusal(idBenchNoRoom, err)
	case errors.Is(err, bench.ErrNotComparable):
		return refusal(idNotComparable, err)
	case errors.Is(err, bench.ErrDisturbed):
		return refusal(idDrift, err)
	}
	return err
}
