package host

import (
	"fmt"
	"os"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// restraint is a reason why an apply may not restart a server.
type restraint struct {
	flags      []string
	policy     string
	supervised bool
}

var restraints = map[string]restraint{
	"the flag":     {flags: []string{"--no-restart"}},
	"the policy":   {policy: "[restart]\nmode = \"never\""},
	"a supervisor": {supervised: true},
}

func (r restraint) start(c *rig.Cluster) {
	if r.supervised {
		c.StartSupervised()
	} else {
		c.Start()
	}
}

// failingApply starts an apply and holds it up where it has grown the pool and is proving its edit.
func (r restraint) failingApply(t *testing.T, c *rig.Cluster) (fail func() rig.Report) {
	rig.Policy(t, r.policy)
	stall := c.Stall(`grep -q '^huge_pages = on' "$config"`)
	run := rig.Command(t, nil, append([]string{"apply", "--yes", "--bindir", stall.BinDir}, r.flags...)...)
	rig.Must(t, run.Start())
	stall.Await()
	return func() rig.Report {
		stall.Fail()
		return run.Report()
	}
}

func TestAnUndoThatMayNotRestartLeavesThePagesForARollback(t *testing.T) {
	for name, r := range restraints {
		t.Run(name, func(t *testing.T) {
			rig.Real(t)
			c := rig.NewCluster(t)
			r.start(c)
			files := c.Files()
			fail := r.failingApply(t, c)
			c.Stop("fast")
			r.start(c)
			pid, pool := c.PID(), rig.Pool(t)

			report := fail()
			rig.Equal(t, "the postmaster", c.PID(), pid)
			report.Want(4, "needs_attention")
			c.WantHuge(true)
			rig.Equal(t, "vm.nr_hugepages", rig.Sh(t, "cat /proc/sys/vm/nr_hugepages"), fmt.Sprint(pool))

			rig.Policy(t, "")
			if r.supervised {
				c.Stop("fast")
			}
			rollback(t).Want(0, "applied")
			if r.supervised {
				r.start(c)
			}
			c.WantHuge(false)
			wantNothingLeft(t, files, c)
		})
	}
}

func TestAnUndoDoesNotRestartAServerThatWasOnHugePagesBefore(t *testing.T) {
	for name, r := range restraints {
		t.Run(name, func(t *testing.T) {
			rig.Real(t)
			rig.SetPool(t, 20)
			c := rig.NewCluster(t)
			r.start(c)
			c.WantHuge(true)
			c.Set("huge_pages = off")
			same := untouched(t, c)
			report := r.failingApply(t, c)()
			same()
			report.Want(1, "undone")
		})
	}
}

func TestAPolicyEntryThatMatchesNothingIsNamed(t *testing.T) {
	c := running(t)
	for key, value := range map[string]string{"name": "17/mian", "data_dir": "/var/lib/postgresql/absent"} {
		rig.Policy(t, fmt.Sprintf("[[cluster]]\n%s = %q\npage_size = \"2MB\"", key, value))
		for _, command := range []string{"status", "check", "plan"} {
			rig.Pghuge(t, command).WantFinding("warning", "cluster-missing", value)
		}
	}
	apply(t).Want(0, "applied").WantHas("cluster-missing", true)
	c.WantHuge(true)
}

func TestASkipThatMatchesNothingRestartsOnlyWhatTheFlagsName(t *testing.T) {
	c := running(t)
	for key, value := range map[string]string{"name": "17/mian", "data_dir": "/var/lib/postgresql/absent"} {
		files, pid := c.Files(), c.PID()
		rig.Policy(t, fmt.Sprintf("[[cluster]]\n%s = %q\nskip = true", key, value))
		report := apply(t, "--detailed-exitcode")
		rig.Equal(t, "the postmaster after the apply", c.PID(), pid)
		report.Want(3, "applied").WantFinding("warning", "cluster-missing", value).WantHas("restart-owed", true)
		apply(t, "--pgdata", c.DataDir).Want(0, "applied").WantSteps("restart")

		pid = c.PID()
		report = rollback(t, "--detailed-exitcode")
		rig.Equal(t, "the postmaster after the rollback", c.PID(), pid)
		report.Want(3, "applied").WantFinding("warning", "restart-owed", value)
		rollback(t, "--pgdata", c.DataDir).Want(0, "applied")
		wantNothingLeft(t, files, c)
	}
}

func TestTwoEntriesForOneClusterAreMergedAndASkipWins(t *testing.T) {
	c := running(t)
	same := untouched(t, c)
	byDir := fmt.Sprintf("[[cluster]]\ndata_dir = %q\n", c.DataDir)
	named, byName := byDir+"name = \"orders\"\n", "[[cluster]]\nname = \"orders\"\n"
	const skip, link = "skip = true\n", "/var/lib/postgresql/link"
	rig.Must(t, os.Symlink(c.DataDir, link))
	for _, policy := range []string{
		named + byName + skip,
		byName + skip + named,
		named + skip + byName + "skip = false\n",
		byDir + fmt.Sprintf("[[cluster]]\ndata_dir = %q\n", link) + skip,
	} {
		rig.Policy(t, policy)
		apply(t).Want(0, "unchanged").WantHas("cluster-missing", false)
		rig.Pghuge(t, "boot").Want(0, "unchanged")
		same()
	}

	rig.Policy(t, named+byName+"page_size = \"1GB\"\n")
	rig.Equal(t, "the second entry's page size", plan(t).Cluster("orders").PageSizeWanted, 1<<30)
}

func TestARollbackDoesNotRestartASkippedCluster(t *testing.T) {
	c := running(t)
	files := c.Files()
	apply(t).Want(0, "applied")
	pid := c.PID()
	rig.Policy(t, fmt.Sprintf("[[cluster]]\ndata_dir = %q\nskip = true", c.DataDir))
	for _, flags := range [][]string{nil, {"--all"}, {"--pgdata", c.DataDir}} {
		report := rollback(t, flags...)
		rig.Equal(t, "the postmaster", c.PID(), pid)
		report.WantSuccess().WantHas("restart-owed", true)
	}

	rig.Policy(t, "")
	rollback(t).Want(0, "applied")
	wantNothingLeft(t, files, c)
}
