package activity

import (
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// MayHaveBegun reports whether the server's processes show a sign of work that is busy from its start. earlier is the
// processes that it had when it was last found free of work. It does not log in, so it can be asked while clients wait.
func MayHaveBegun(h machine.Host, c *cluster.Cluster, earlier []int) bool {
	children := postmaster.Children(h, c.Server.PID)
	for _, p := range children {
		work, onceLong := titleWork(p)
		// Of the commands that count only once they are long, these two have a concurrent form.
		mayBeConcurrent := p.Command() == "ALTER TABLE" || p.Command() == "REPACK"
		isBusyAtOnce := work != (cluster.Work{}) && (!onceLong || mayBeConcurrent)
		isNewClient := p.HasPeer() && !slices.Contains(earlier, p.PID)
		if isBusyAtOnce || isNewClient {
			return true
		}
	}
	return len(readBackupStates(h, c, children).running) > 0
}
