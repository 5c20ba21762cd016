package pgpool

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/failover"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Manager implements failover.Manager.
type Manager struct{}

// Detect says why a Pgpool-II could fail over if the server restarts. It may stand in front of any launcher.
func (Manager) Detect(ctx context.Context, s failover.Search, c *cluster.Cluster) cluster.Failover {
	if !s.BeforeRestart {
		return cluster.Failover{}
	}
	h := s.Host
	search := Search{
		Root: h.Root, PIDs: s.Processes[ProcessName],
		UserName: func(uid int) string {
			user, _ := h.LookupUser(ctx, strconv.Itoa(uid))
			return user.Name
		},
		MainPID: func(unit string) int {
			if h.Systemd == nil {
				return 0
			}
			state, _ := h.Systemd.State(ctx, unit)
			return state.MainPID
		},
	}
	risk := search.Risk(ctx, Server{
		Owner: c.Owner, Port: c.Server.Port, Signs: readSigns(ctx, h, c),
		ListensAt: func(files safefile.Root, host string) (bool, error) {
			listeners, err := proc.ReadSockets(files).ListenersOf(proc.Of(h.Root, c.Server.PID))
			if err != nil {
				return false, fmt.Errorf("cannot see the server's sockets: %w", err)
			}
			return listeners.ReachedBy(ctx, files, host, strconv.Itoa(c.Server.Port)), nil
		},
	})
	return cluster.Failover{Pgpool: risk}
}

func readSigns(ctx context.Context, h machine.Host, c *cluster.Cluster) []Sign {
	files := h.Files(c.Instance)
	signs := FileSigns(files.List(c.DataDir), c.Config.Settings)
	texts, _ := files.ReadFile(filepath.Join(c.DataDir, StatementTexts)) // most servers have none
	signs = append(signs, StatementSigns(texts)...)
	// What a server without a login means for a restart is for the gate to say.
	if c.Closed || c.ConfigErr != nil || c.Activity.NoLogin != nil {
		return signs
	}
	login := h.Login(ctx, c.Instance, c.Server)
	rows, err := login.Query(ctx, Query)
	if err != nil {
		return append(signs, Unknown(err))
	}
	inCatalogs, tryTemplate := ReadRows(rows.Of("pgpool"))
	signs = append(signs, inCatalogs...)
	if len(signs) > 0 || !tryTemplate {
		return signs
	}
	// This session is in and out within milliseconds. CREATE DATABASE waits five seconds for such a one.
	login.Database = "template1"
	rows, err = login.Query(ctx, ExtensionQuery)
	if err != nil {
		return []Sign{Unknown(fmt.Errorf("its modules are installed, and in template1: %w", err))}
	}
	signs, _ = ReadRows(rows.Of("pgpool"))
	return signs
}
