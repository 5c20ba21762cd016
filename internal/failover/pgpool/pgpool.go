// Package pgpool says whether a Pgpool-II could take the restart of a server for a failure, and how to restart beside it.
//
// By default Pgpool detaches a backend at the first connection that fails, and runs failover_command. It has no pause.
package pgpool

import (
	"context"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/safefile"
)

// ProcessName is what the kernel calls each of Pgpool's processes.
const ProcessName = "pgpool"

// Server is the running PostgreSQL server that is to be restarted.
type Server struct {
	Owner safefile.User
	Port  int
	// ListensAt reports whether a socket directory or an address, with Port, leads to it.
	ListensAt func(files safefile.Root, host string) (bool, error)
	// Signs are what a Pgpool has left on it.
	Signs []Sign
}

// Search says where to look for the Pgpools of this host.
type Search struct {
	Root safefile.Root
	// PIDs are the processes that are called ProcessName.
	PIDs []int
	// UserName is "" for a user who has no account.
	UserName func(uid int) string
	// MainPID is that of a systemd service, or 0.
	MainPID func(unit string) int
}

// Risk is nil if no Pgpool is known or suspected that would fail over.
func (s Search) Risk(ctx context.Context, server Server) *cluster.PgpoolRisk {
	var risk cluster.PgpoolRisk
	leadsHere := false
	for _, p := range s.mainProcesses() {
		v := p.judge(ctx, server)
		leadsHere = leadsHere || v.leadsHere
		if v.danger == "" {
			continue
		}
		risk.Reasons = append(risk.Reasons, fmt.Sprintf("process %d %s", p.pid, v.danger))
		risk.Daemons = append(risk.Daemons, s.daemon(p, v.config))
		risk.Elsewhere = risk.Elsewhere || v.hasPeers
	}

	// A Pgpool of this host that is known to be harmless accounts for the signs that it could have left.
	accountedFor := leadsHere && len(risk.Daemons) == 0
	var signs []string
	for _, sign := range server.Signs {
		if sign.FromAnotherHost || !accountedFor {
			signs = append(signs, sign.What)
		}
	}
	if len(signs) > 0 {
		risk.Elsewhere = true
		risk.Reasons = append(risk.Reasons, "one on another host may lead to this server, which has "+strings.Join(signs, ", "))
	}
	if len(risk.Reasons) == 0 {
		return nil
	}
	return &risk
}
