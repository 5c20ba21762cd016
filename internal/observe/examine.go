package observe

import (
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/programs"
	"github.com/pghuge/pghuge/internal/postgres/settings"
)

// examine looks for what only a restart activates, cheaply enough for a monitor: it asks the server for its settings
// only if something has been edited since the start.
func (s survey) examine(ctx context.Context, c *cluster.Cluster, noLogin bool) {
	c.Changes.Programs = programs.Find(ctx, s.Host, c)
	c.Changes.Examined = true
	edited := settings.EditedSinceStart(s.Host, c, s.loaded)
	switch {
	case edited == nil:
	case noLogin:
		c.Activity.Unlisted = edited
	default:
		c.Activity.Comparison = s.compareSettings(ctx, c).Comparison
		c.Changes.Compared = false // the rules for logins have not been
	}
}
