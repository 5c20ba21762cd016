package repmgr

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/censor"
)

// service runs one of `repmgr service`'s commands.
func service(ctx context.Context, h machine.Host, i cluster.Instance, r cluster.Repmgr, args ...string) (string, error) {
	result, err := h.Run.Run(ctx, command.Spec{
		Args: append([]string{r.Program, "-f", r.Config, "service"}, args...),
		User: &i.Owner, Env: []string{"LC_ALL=C"}, Timeout: time.Minute,
	})
	if err != nil {
		err = censor.For(ctx, h, i, r.Config).Explain(result, err)
	}
	return result.Stdout, err
}

// These are the columns of `repmgr service status --csv`.
const nodeName, nodeRole, nodeAnswers, nodeHasDaemon, nodePaused = 1, 2, 3, 4, 6

func listNodes(ctx context.Context, h machine.Host, i cluster.Instance, r cluster.Repmgr) ([][]string, error) {
	output, err := service(ctx, h, i, r, "status", "--csv")
	reader := csv.NewReader(strings.NewReader(output))
	reader.LazyQuotes = true
	nodes, _ := reader.ReadAll()
	if len(nodes) == 0 || len(nodes[0]) <= nodePaused {
		return nil, errors.Join(errors.New("repmgr does not list its nodes"), err)
	}
	return nodes, nil
}

// reconnection is how long a repmgrd may take to find its server again, well above the default reconnect_interval.
const reconnection = 30 * time.Second

// IsPaused reports whether repmgrd is paused on every node. That it is on some, or that one does not answer, is an error.
//
// It first waits for the repmgrd of each standby. One whose server has just restarted shows as not running, and until it
// has connected again it cannot see a pause, and would promote.
func IsPaused(ctx context.Context, h machine.Host, i cluster.Instance, r cluster.Repmgr) (bool, error) {
	absent := func(node []string) bool {
		return node[nodeRole] == "standby" && node[nodeAnswers] == "1" && node[nodeHasDaemon] != "1"
	}
	nodes, err := listNodes(ctx, h, i, r)
	for began := time.Now(); slices.ContainsFunc(nodes, absent) && time.Since(began) < reconnection; {
		time.Sleep(200 * time.Millisecond)
		nodes, err = listNodes(ctx, h, i, r)
	}
	if err != nil {
		return false, err
	}
	for _, node := range nodes {
		if node[nodeAnswers] != "1" {
			return false, fmt.Errorf("repmgr cannot reach its node %s, whose repmgrd could not be paused", node[nodeName])
		} else if node[nodePaused] != nodes[0][nodePaused] {
			return false, errors.New("repmgrd is paused on some nodes only, and can only be unpaused on all")
		}
	}
	return nodes[0][nodePaused] == "1", nil
}

// SetPaused keeps every repmgrd of the cluster from failing over, or lets it again. It needs the node's own server.
func SetPaused(ctx context.Context, h machine.Host, i cluster.Instance, r cluster.Repmgr, paused bool) error {
	_, err := service(ctx, h, i, r, map[bool]string{true: "pause", false: "unpause"}[paused])
	return err
}
