package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/bench"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
)

// BenchFlags is the flags of bench as typed.
type BenchFlags struct {
	Settings                                bench.Settings
	sharedBuffers, User, Dir, Save, Compare string
	Tolerance                               float64
	// zeroes names the flags that were given as 0, which would otherwise mean their default.
	zeroes []string
}

func (c *commandLine) benchCommand() *cobra.Command {
	given := &c.line.Bench
	cmd := c.command("bench", "Measure small pages against huge pages, on a throwaway cluster", cobra.NoArgs)
	cmd.Long = cmd.Short + ".\n\nIt loads every CPU for some minutes. To gate a kernel upgrade, run it with --save before\nand with --compare after."
	f := cmd.Flags()
	f.StringVar((*string)(&given.Settings.Workload), "workload", "",
		"run pgbench's script `NAME`: simple-update or select-only (default simple-update)")
	f.StringVar(&given.sharedBuffers, "shared-buffers", "",
		"give the server `SIZE` of buffers (default 1.25GB a CPU, at most an eighth of RAM)")
	f.IntVar(&given.Settings.Scale, "scale", 0, "load `N` times 100,000 rows (default: what fills the buffers)")
	f.IntVar(&given.Settings.Clients, "clients", 0, "run `N` clients (default 10.7 a CPU, and 2 a CPU for select-only)")
	f.IntVar(&given.Settings.Rounds, "rounds", 0, "measure each kind of page `N` times (default 5)")
	f.IntVar(&given.Settings.Seconds, "seconds", 0, "measure for `N` seconds each time (default 10)")
	f.StringVar(&given.User, "user", "",
		"run the server as user `NAME` (default: the first of discovery.owners, else nobody)")
	f.StringVar(&given.Dir, "dir", "/var/tmp", "keep the data in a new directory below `DIR`")
	f.StringVar(&given.Save, "save", "", "save the result in `FILE`, for --compare")
	f.StringVar(&given.Compare, "compare", "", "repeat the run saved in `FILE`, and fail if throughput has fallen")
	f.Float64Var(&given.Tolerance, "tolerance", 0,
		"with --compare, accept a fall of up to `PERCENT`, even beyond the noise")
	cmd.PreRun = func(*cobra.Command, []string) {
		for _, name := range []string{"scale", "clients", "rounds", "seconds"} {
			if flag := f.Lookup(name); flag.Changed && flag.Value.String() == "0" {
				given.zeroes = append(given.zeroes, name)
			}
		}
	}
	return cmd
}

// Check refuses bad flags, and completes the settings and paths.
func (given *BenchFlags) Check(common config.Flags) (err error) {
	if len(given.zeroes) > 0 {
		return fmt.Errorf(`--%s cannot be "0": give a value, or leave the flag out`, given.zeroes[0])
	}
	if given.sharedBuffers != "" {
		if given.Settings.SharedBuffers, err = size.Parse(given.sharedBuffers); err != nil {
			return fmt.Errorf("--shared-buffers: %w", err)
		}
		given.Settings.SharedBuffers = max(given.Settings.SharedBuffers, 1) // "0MB" is too little, and not the default
	}
	switch {
	case len(common.PGData)+len(common.Clusters) > 0:
		return errors.New("bench makes a cluster of its own and touches no other: leave out --pgdata and --cluster")
	case !(given.Tolerance >= 0 && given.Tolerance < 100):
		return fmt.Errorf("--tolerance: %v is not a percentage from 0 to below 100", given.Tolerance)
	case given.Tolerance != 0 && given.Compare == "":
		return errors.New("--tolerance needs --compare")
	}
	given.Dir = Absolute(given.Dir)
	given.Save = Absolute(given.Save)
	given.Compare = Absolute(given.Compare)
	given.Settings.PageSize = common.PageSize
	return given.Settings.Check()
}
