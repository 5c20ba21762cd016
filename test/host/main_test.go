// Package host runs the built pghuge against real servers and the real huge page pool.
package host

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pghuge/pghuge/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m, withoutPool...) }

// running begins a test with one running cluster.
func running(t *testing.T, settings ...string) *rig.Cluster {
	t.Helper()
	rig.Real(t)
	return rig.NewCluster(t, settings...).Start()
}

// noneOnDemand is a policy under which a pool that is short stays short.
const noneOnDemand = "[pool]\non_demand = '0'\n"

func plan(t *testing.T, args ...string) rig.Report {
	t.Helper()
	return rig.Pghuge(t, append([]string{"plan"}, args...)...)
}

func apply(t *testing.T, args ...string) rig.Report {
	t.Helper()
	return rig.Pghuge(t, append([]string{"apply", "--yes"}, args...)...)
}

func rollback(t *testing.T, args ...string) rig.Report {
	t.Helper()
	return rig.Pghuge(t, append([]string{"rollback", "--yes"}, args...)...)
}

// untouched returns a check that the server, its files and the pool are as they are now.
func untouched(t *testing.T, c *rig.Cluster) func() {
	pid, files, pool := c.PID(), c.Files(), rig.Pool(t)
	return func() {
		t.Helper()
		rig.Equal(t, "the postmaster", c.PID(), pid)
		rig.Equal(t, "the files", c.Files(), files)
		rig.Equal(t, "the pool", rig.Pool(t), pool)
	}
}

// oneAtATime keeps testscript from running scripts side by side: there is one pool.
type oneAtATime struct{ *testing.T }

func (oneAtATime) Parallel()     {}
func (oneAtATime) Verbose() bool { return testing.Verbose() }
func (t oneAtATime) Run(name string, f func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { f(oneAtATime{t}) })
}

func TestScripts(t *testing.T) {
	rig.Real(t)
	testscript.RunT(oneAtATime{t}, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		t := env.T().(oneAtATime).T
		c := running(t)
		env.Setenv("DATA", c.DataDir)
		return nil
	}})
}
