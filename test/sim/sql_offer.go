package sim

func noRows(*Cluster) []string { return nil }

var offerAnswers = []answer{
	{"offer_server", func(c *Cluster) []string {
		if c.primary != nil {
			return []string{"t,f,,t,,,90,0/1"}
		}
		return []string{"f,f,,t,,,90,"}
	}},
	{"offer_databases", noRows},
	{"offer_senders", noRows},
	{"offer_slots", noRows},
	{"offer_subscriptions", noRows},
	{"offer_workers", noRows},
	{"offer_backlog", noRows},
	{"offer_listen", noRows},
	{"offer_preloads", noRows},
}
