package sim

var workAnswers = []answer{
	{"select 'server'", func(c *Cluster) []string {
		if c.Work() == PausedReplay {
			return []string{"server,t,t,t"}
		}
		return []string{"server,t,t,f"}
	}},
	{"select 'session'", func(c *Cluster) []string { return []string{signs[c.Work()].session} }},
	{"select 'client'", noRows},
	{"select 'sender'", func(c *Cluster) []string { return []string{signs[c.Work()].sender} }},
}
