package observe

import (
	"context"
	"os"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/failover"
	"github.com/pghuge/pghuge/internal/failover/managers"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/activity"
	"github.com/pghuge/pghuge/internal/postgres/measure"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/postgres/settings"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/postgres/startcheck"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
)

// survey puts the questions to the clusters that were found.
type survey struct {
	machine.Host
	look      Options
	options   config.Options
	found     cluster.Found
	kernel    kernel.Facts
	processes proc.Table
	// loaded has the digests of settings that earlier runs saw in effect.
	loaded []string
}

// tasks can run at the same time: each sets fields of the cluster that no other reads.
// The longest come first, since only a few run at once.
func (s survey) tasks(ctx context.Context, c *cluster.Cluster) (tasks []func()) {
	if s.look.StartCheck && s.chosen(c) {
		pageSize := s.newPageSize(c)
		tasks = append(tasks, func() { c.StartCheck = startcheck.Run(ctx, s.prober(), c, pageSize) })
	}
	tasks = append(tasks, func() { s.readActivity(ctx, c) }, func() { s.measure(ctx, c) })
	return slices.Concat(tasks, s.offerTasks(ctx, c), s.authTasks(ctx, c))
}

func (s survey) chosen(c *cluster.Cluster) bool {
	if s.look.Only != "" {
		return c.DataDir == s.look.Only
	}
	selected, _ := s.options.Flags.Selects(s.found, c)
	return selected
}

func (s survey) prober() probe.Prober {
	prober := probe.Prober{Host: s.Host}
	if s.look.Reuse && (os.Geteuid() == 0 || s.Root.Dir != "") {
		prober.Cache.Dir = probeCacheDir
	}
	return prober
}

// measure finds what the next start needs unless that is known, and the limits that it will run under.
func (s survey) measure(ctx context.Context, c *cluster.Cluster) {
	if c.Need.Bytes == 0 {
		c.Need = measure.Need(ctx, s.prober(), c)
	}
	c.RingSets = measure.RingSets(s.Host, c)
	placement := launchers.Of(c).Placement(s.Host, c, s.kernel.Pools)
	c.Limits = placement.Limits
	c.Nodes = placement.Nodes
}

// newPageSize is the huge_page_size that a plan would set for the cluster, or 0.
func (s survey) newPageSize(c *cluster.Cluster) size.PageSize {
	asked := s.options.AskedPageSize(s.found, c)
	if asked == s.kernel.DefaultSize || asked == c.PageSize || c.Version < 14 {
		return 0
	}
	return asked
}

// readActivity finds the cluster's failover managers, and before a restart what its server is doing.
func (s survey) readActivity(ctx context.Context, c *cluster.Cluster) {
	beforeRestart := s.look.Activity && (s.chosen(c) || s.followsChosen(c))
	if beforeRestart || s.look.Changes && s.chosen(c) {
		report := s.compareSettings(ctx, c)
		if beforeRestart {
			c.Activity = report
		} else {
			c.Activity = cluster.ActivityReport{Comparison: report.Comparison, Standbys: report.Standbys}
		}
	}
	c.Failover = managers.Detect(ctx, failover.Search{Host: s.Host, Processes: s.processes, BeforeRestart: beforeRestart}, c)
}

// compareSettings finds the cluster's changed settings. It returns what the same session has shown of its work.
func (s survey) compareSettings(ctx context.Context, c *cluster.Cluster) cluster.ActivityReport {
	statements := settings.Statements(c)
	listsClients := s.look.Activity && s.look.Only == ""
	if listsClients {
		statements = append(statements, activity.ClientsQuery)
	}
	report, answers := activity.ReadWith(ctx, s.Host, c, statements)
	if answers != nil && listsClients {
		last := len(answers) - 1
		report.Direct = s.directClients(c, answers[last])
		answers = answers[:last]
	}
	if answers != nil {
		in := settings.Input{Answers: answers, Neighbours: s.found.Clusters, Digests: s.loaded}
		c.Changes.Compared = true
		c.Changes.Examined = true
		c.Changes.Settings, report.Comparison = settings.Compare(ctx, s.Host, c, in)
	}
	return report
}

func (s survey) directClients(c *cluster.Cluster, answer sql.Result) (clients []cluster.Client) {
	census := activity.Census{Host: s.Host, Postmaster: c.Server.PID, PgBouncers: s.found.PgBouncers}
	for _, client := range activity.Direct(census.Read(answer)) {
		clients = append(clients, client.Client)
	}
	return clients
}

// followsChosen reports whether the cluster is a standby of a chosen primary, whose restart could stop it.
func (s survey) followsChosen(c *cluster.Cluster) bool {
	return c.Replication.Standby && slices.ContainsFunc(s.found.Clusters, func(other *cluster.Cluster) bool {
		return other.Replication.SystemID == c.Replication.SystemID && !other.Replication.Standby && s.chosen(other)
	})
}
