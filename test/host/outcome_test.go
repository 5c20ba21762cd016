package host

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// ending is how a run should end, by its exit code, its output and the history alike.
type ending struct {
	code    int
	outcome string
	changed bool
}

var (
	endsApplied   = ending{0, "applied", true}
	endsUnchanged = ending{0, "unchanged", false}
	endsRefused   = ending{1, "refused", false}
	endsUndone    = ending{1, "undone", false}
	endsAttention = ending{4, "needs_attention", true}
)

var claimsSuccess = regexp.MustCompile(`(?m)^(Applied|Rolled back)\b`)

// endsFunc runs a command line, asserts its ending, and returns the runs that it added to the history.
type endsFunc func(want ending, args ...string) []rig.RunReport

// inTextAndJSON runs a test once for each kind of output.
func inTextAndJSON(t *testing.T, test func(t *testing.T, ends endsFunc)) {
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) { test(t, endsIn(t, format)) })
	}
}

func endsIn(t *testing.T, format string) endsFunc {
	return func(want ending, args ...string) []rig.RunReport {
		t.Helper()
		earlier := len(rig.Pghuge(t, "history").Runs)
		if format == "json" {
			report := rig.Pghuge(t, args...).Want(want.code, want.outcome)
			rig.Equal(t, "changed", report.Changed, want.changed)
			rig.Equal(t, "having an error", report.Error != nil, want.code != 0)
		} else {
			code, stdout, stderr := rig.Text(t, args...)
			claims := claimsSuccess.MatchString(stdout)
			denies := strings.Contains(strings.ToLower(stdout+stderr), "nothing was changed")
			if code != want.code || claims && code != 0 || !claims && want == endsApplied || denies && want.changed {
				t.Fatalf("%q should end as %+v\nexit %d\n%s\n%s", args, want, code, stdout, stderr)
			}
		}

		added := rig.Pghuge(t, "history").Runs[earlier:]
		if len(added) > 0 {
			rig.Equal(t, "the outcome in the history", added[len(added)-1].Outcome, want.outcome)
		} else if want.changed || want == endsUndone {
			t.Fatalf("%q changed the host and is not in the history", args)
		}
		return added
	}
}

func TestARunThatCannotWriteClaimsNoSuccess(t *testing.T) {
	inTextAndJSON(t, func(t *testing.T, ends endsFunc) {
		c := running(t)
		restore := rig.ReadOnly(t, "/etc/sysctl.d")
		ends(endsUndone, "apply", "--yes")
		restore()
		restore = rig.ReadOnly(t, "/var/lib/pghuge")
		ends(endsRefused, "apply", "--yes")
		restore()
		ends(endsApplied, "apply", "--yes")

		c.Set("shared_buffers = 24MB")
		restore = rig.ReadOnly(t, "/var/lib/pghuge")
		ends(endsRefused, "boot")
		ends(endsRefused, "rollback", "--yes")
		restore()
		restore = rig.ReadOnly(t, "/etc/sysctl.d")
		ends(endsUndone, "boot")
		ends(endsAttention, "rollback", "--yes")
		restore()
		ends(endsApplied, "rollback", "--yes")
	})
}

func TestARunThatLeavesAServerStartingClaimsNoSuccess(t *testing.T) {
	inTextAndJSON(t, func(t *testing.T, ends endsFunc) {
		_, hold, _, open := gated(t)
		rig.Policy(t, "[restart]\ntimeout = \"2s\"")
		hold()
		defer open()
		ends(endsAttention, "apply", "--yes")
	})
}

func TestAHookThatCannotHelpItsServerClaimsNoSuccess(t *testing.T) {
	inTextAndJSON(t, func(t *testing.T, ends endsFunc) {
		rig.Real(t)
		c := rig.NewCluster(t)
		unit := c.AddUnit()
		rig.Policy(t, "[pool]\nmax_memory_percent = 10")
		apply(t, "--cluster", unit).Want(0, "applied")
		c.Set("shared_buffers = 24MB")
		ends(endsApplied, "boot", "--unit", unit)
		ends(endsUnchanged, "boot", "--unit", unit)

		c.Set("shared_buffers = 1TB")
		ends(endsRefused, "boot")
		ends(endsRefused, "boot", "--unit", unit)

		c.Set("shared_buffers = 16MB")
		ends(endsApplied, "boot", "--unit", unit)
		c.Start().WantHuge(true)
	})
}

func TestARollbackWithNoStepIsUnchangedInTheHistoryToo(t *testing.T) {
	inTextAndJSON(t, func(t *testing.T, ends endsFunc) {
		rig.Real(t)
		c := rig.NewCluster(t)
		config := rig.Read(t, c.Config)
		apply(t, "--pgdata", c.DataDir).Want(0, "applied")
		rig.Write(t, c.Config, config)
		rig.Must(t, os.Remove(persistedPool))
		rig.SetPool(t, 0)
		rig.SetOnDemand(t, 0)

		rig.Equal(t, "the runs added", len(ends(endsUnchanged, "rollback", "--yes")), 1)
		rig.Equal(t, "the apply being rolled back", rig.Pghuge(t, "history").Runs[0].RolledBack, true)
		_, history, _ := rig.Text(t, "history")
		rig.Equal(t, "the outcome in\n"+history, regexp.MustCompile(`rollback +unchanged`).MatchString(history), true)
	})
}

func TestARefusedRunThatStartsAServerSaysSo(t *testing.T) {
	for command, format := range map[string]string{"apply": "json", "rollback": "text"} {
		t.Run(command, func(t *testing.T) {
			ends := endsIn(t, format)
			stopped, broken := running(t), rig.NewCluster(t).Start()
			if command == "rollback" {
				apply(t).Want(0, "applied")
			}
			rig.Policy(t, "[restart]\ntimeout = \"2s\"")
			resume := stopped.HangStop()
			rig.Pghuge(t, command, "--yes").Want(4, "needs_attention")
			rig.KillWatchdogs(t)
			resume()
			rig.Await(t, "the stop has ended", func() bool { return stopped.PID() == 0 })
			rig.Policy(t, "")
			broken.Set("shared_buffers = =")

			ends(endsRefused, command, "--dry-run")
			rig.Equal(t, "the postmaster after a dry run", stopped.PID(), 0)
			steps := ends(ending{1, "refused", true}, command, "--yes")[0].Steps
			if len(steps) != 1 || !strings.HasPrefix(steps[0], "start "+stopped.DataDir) {
				t.Fatalf("the history has the steps %q, want the start alone", steps)
			}
			stopped.SQL("select")

			// The outage is over, so the next stop is the operator's own.
			stopped.Stop("fast")
			ends(endsRefused, command, "--yes")
			rig.Equal(t, "the postmaster that the operator stopped", stopped.PID(), 0)
		})
	}
}
