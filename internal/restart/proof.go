package restart

import (
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/postgres/offer"
	"github.com/pghuge/pghuge/plan"
)

var replicationKinds = []cluster.ServiceKind{
	cluster.StandbyService, cluster.SenderService, cluster.SubscriberService, cluster.SubscriptionService,
	cluster.ReceiverService, cluster.SlotService,
}

// proofOf words, for the record, what a new server was seen to give of all that was due.
func proofOf(server *cluster.Server, due []cluster.Service, found offer.Comparison) *plan.Proof {
	proof := &plan.Proof{
		PID: server.PID, PageSize: server.Segment.PageSize, Offered: []string{}, Replication: []string{}, Missing: []string{},
	}
	absent := slices.Concat(found.Lost, found.Awaited)
	databases := -found.Untried
	for _, service := range due {
		switch {
		case slices.ContainsFunc(absent, func(loss cluster.Loss) bool { return loss.Service == service }):
			proof.Missing = append(proof.Missing, service.String())
		case service.Kind == cluster.DatabaseService:
			databases++
		case slices.Contains(replicationKinds, service.Kind):
			proof.Replication = append(proof.Replication, service.String())
		default:
			proof.Offered = append(proof.Offered, service.String())
		}
	}
	if databases > 0 {
		proof.Offered = append(proof.Offered, "logins to "+plural.Of(databases, "database"))
	}
	return proof
}
