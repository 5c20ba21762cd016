package policies

import (
	"slices"
	"time"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// Facts is a host at one moment.
type Facts struct {
	Kernel kernel.Facts
	postgres.Found
	// Sysctl is every line that sets a pool at boot, in the order applied.
	Sysctl []kernel.Assignment
	Boot   bootloader.Config
	// Files has the system's files that FilesToRead names.
	Files  map[string]File
	System System
	State  State
	// Absent has, by data directory, the managed clusters that were not found, and Followed tells of those that moved.
	Absent   map[string]postgres.Absence
	Followed finding.List
	// Stopped lists the servers that a run stopped and did not see start again.
	Stopped []postgres.Instance
	// Running has, by data directory, the values that those ran with where their files differed.
	Running map[string]map[string]string
	// Postponed says, by data directory, why this run has given up waiting to restart a server.
	Postponed map[string]string
	// Shown has, beside that, the Digests that the run was approved with. Without it, no such restart is scheduled.
	Shown map[string]map[string]string
	// Now is in the host's zone.
	Now   time.Time
	Timer Timer
	// Poolers has, by data directory, what leads to each server that may be restarted.
	Poolers map[string]pgbouncer.Survey
	// Debts is what earlier runs have left open.
	Debts      []actions.Debt
	Safeguards Safeguards
	Platform   kernel.Platform
	// StateRebuilt says that the stored state was lost, and State comes from the runs.
	StateRebuilt bool
	// RunInProgress says that another run was changing the host while it was observed.
	RunInProgress bool
}

func (f Facts) cluster(dataDir string) *postgres.Cluster {
	if i := slices.IndexFunc(f.Clusters, func(c *postgres.Cluster) bool { return c.DataDir == dataDir }); i >= 0 {
		return f.Clusters[i]
	}
	return nil
}

// Safeguards is what could still bring pages that a pool lacks.
type Safeguards struct {
	// Hooked has the units whose start hook is in place and names a program that is there.
	Hooked map[string]bool
	// BootService is whether pghuge.service is enabled.
	BootService bool
	// Overcommit is the surplus pages that the kernel may add to each pool on demand.
	Overcommit map[size.PageSize]size.Pages
}

// File is one of the system's files.
type File struct {
	Content actions.Content
	// NoDir is set if its directory does not exist either.
	NoDir bool
	Err   error
}

// System is what surrounds the clusters.
type System struct {
	Systemd bool
	// HookCommand is the words that run this pghuge from a unit, or HookErr why root must not run it from there.
	HookCommand []string
	HookErr     error
	// CommandErrs says why restart.before or restart.after cannot be run.
	CommandErrs []error
	// Guard is whether pghuge-guard.service is enabled.
	Guard bool
	// LeakyInitramfs is set where dracut would copy our sysctl file into the initramfs.
	LeakyInitramfs bool
	// TooEarly has the units whose restart could not finish while we wait.
	TooEarly map[string]bool
}
