package check

import (
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/gate"
)

// checkOffer finds what a server is without since its last restart, and what it would be without after the next.
func checkOffer(o config.Options, c *policies.ClusterGoal) finding.List {
	if c.Offer == nil {
		return nil
	}
	return append(gate.Losses(c.Name, c.Offer.Lost, c.Offer.Awaited), gate.AtRisk(c.Cluster, o)...)
}
