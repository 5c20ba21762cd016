package agent

import (
	"context"
	"strings"

	"github.com/pghuge/pghuge/test/sim"
)

// RunOn is the program as a simulated host runs it.
func RunOn(ctx context.Context, s sim.Seams, args []string) int {
	return run(ctx, world{
		root: s.Root, runner: s.Runner, systemd: s.Systemd, sql: s.SQL, executable: s.Executable,
		stdin: strings.NewReader(""), stdout: s.Stdout, stderr: s.Stderr,
	}, args)
}
