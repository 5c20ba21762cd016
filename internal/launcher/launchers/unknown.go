package launchers

import (
	"context"
	"fmt"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/launcher"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/discover"
	"github.com/pghuge/pghuge/internal/proc"
)

// unknown is a launcher that a journal or saved facts name, and that this release does not have. It does nothing.
type unknown struct{ name cluster.Launcher }

func (u unknown) err() error {
	return fmt.Errorf("this pghuge does not know its launcher %q: use the release that made the record, or a later one", u.name)
}

func (unknown) Detector(machine.Host, proc.Table) discover.Detector { return nil }

func (unknown) Runs(*cluster.Cluster) bool { return false }

func (unknown) Placement(h machine.Host, c *cluster.Cluster, pools []kernel.Pool) launcher.Placement {
	return launcher.BesideServer(h, c, pools)
}

func (u unknown) Abilities(*cluster.Cluster) cluster.Abilities {
	return cluster.Abilities{Name: string(u.name)}
}

func (u unknown) RestartOption(*cluster.Cluster, cluster.RestartPolicy) cluster.RestartOption {
	return cluster.RestartOption{Declined: u.err().Error()}
}

func (u unknown) ByHand(*cluster.Cluster) launcher.ByHand {
	return launcher.ByHand{Restart: "restart it through " + string(u.name)}
}

func (unknown) Drives(cluster.Launcher) bool { return false }

func (u unknown) Describe(i cluster.Instance, verb string, _ cluster.RestartMethod) (target, action string) {
	return i.Name, verb + " " + i.Name + " with " + string(u.name)
}

func (u unknown) Job(context.Context, control.Control) (control.Job, error) {
	return control.Job{}, u.err()
}

func (u unknown) Stop(context.Context, control.Control, *cluster.Server) error { return u.err() }

func (u unknown) Start(context.Context, control.Control) (*cluster.Server, error) {
	return nil, u.err()
}

func (u unknown) Restart(context.Context, control.Control, *cluster.Server) (*cluster.Server, error) {
	return nil, u.err()
}
