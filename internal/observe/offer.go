package observe

import (
	"context"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/history"
	"github.com/pghuge/pghuge/internal/postgres/login"
	"github.com/pghuge/pghuge/internal/postgres/offer"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

func hasOffer(c *cluster.Cluster) bool {
	isReady := c.Server != nil && c.Server.Ready()
	return isReady && !c.Closed && c.ConfigErr == nil
}

// offerTasks foresees what a restart would lose.
func (s survey) offerTasks(ctx context.Context, c *cluster.Cluster) []func() {
	if !s.look.Activity || !s.chosen(c) || !hasOffer(c) {
		return nil
	}
	return []func(){func() { c.Offer = offer.Foresee(ctx, s.Host, c, false) }}
}

// Watch adds, for status and check, what each chosen server's next restart would lose, what its last one has lost,
// and whether it needs one.
func (h Observer) Watch(ctx context.Context, f policies.Facts, o config.Options, past *history.History) {
	var tasks []func()
	for _, c := range f.Clusters {
		if selected, _ := o.Flags.Selects(f.Found, c); selected && hasOffer(c) {
			tasks = append(tasks, func() {
				noted := past.Noted(c.DataDir)
				c.Route = h.routeToWatch(ctx, c, o, noted)
				c.Offer = h.offerOf(ctx, c, o, noted)
				if !c.Changes.Examined {
					survey{Host: h.Host, found: f.Found, loaded: past.Loaded()}.examine(ctx, c, noted.NoLogin)
				}
			})
		}
	}
	inParallel(tasks)
}

// routeToWatch tries no login that the last run has found denied, or each check would add to the server's log.
func (h Observer) routeToWatch(ctx context.Context, c *cluster.Cluster, o config.Options, noted cluster.Noted) cluster.Route {
	given := cluster.Route{User: o.Policy.LoginUser, Database: o.Policy.LoginDatabase}
	if !noted.NoLogin && (noted.Route == cluster.Route{} || given != cluster.Route{}) {
		return login.Find(ctx, h.Host, c, given)
	}
	return noted.Route
}

func (h Observer) offerOf(ctx context.Context, c *cluster.Cluster, o config.Options, noted cluster.Noted) *cluster.Offer {
	found := offer.Foresee(ctx, h.Host, c, noted.NoLogin)
	compared := offer.Compare(ctx, h.Host, c, noted, o.Accepts)
	found.Lost = compared.Lost
	found.Awaited = compared.Awaited
	return found
}
