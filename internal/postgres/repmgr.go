package postgres

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// Repmgr is a node's repmgr, which runs as the cluster's owner.
type Repmgr struct {
	Program string `json:"program"`
	Config  string `json:"config"`
}

// findRepmgr goes by the library that repmgrd needs in every server. The repmgrd that promotes is on another host.
func (d *discovery) findRepmgr(c *Cluster) *Failover {
	if !strings.Contains(d.Root.Text(procPath(c.process.pid, "maps")), "/repmgr.so") {
		return nil
	}
	files, r := d.files(c.Instance), Repmgr{Program: c.program("repmgr")}
	var paths []string
	daemons, _ := d.processes(func(name string) bool { return name == "repmgrd" })
	for _, daemon := range daemons {
		args, _ := daemon.CmdLine()
		for _, arg := range args {
			paths = append(paths, strings.TrimPrefix(strings.TrimPrefix(arg, "--config-file="), "-f"))
		}
	}
	for _, path := range slices.Concat(paths, files.Glob("/etc/repmgr.conf"), files.Glob("/etc/repmgr/*.conf"),
		files.Glob("/etc/repmgr/*/repmgr.conf"), files.Glob(debianDir+"/*/*/repmgr.conf")) {
		// It has the grammar of postgresql.conf.
		if config, _ := pgconf.Load(files, path, ""); r.Config == "" && strings.HasPrefix(path, "/") &&
			d.isDataDir(c, config.Value("data_directory", "/")) {
			r.Config = path
		}
	}
	const byHand = "as %s, once `repmgr -f %s service status` shows each repmgrd running, " +
		"`repmgr -f %[2]s service pause`; restart it; `repmgr -f %[2]s service unpause`."
	if r.Config == "" {
		return &Failover{Name: "repmgrd", Steps: fmt.Sprintf("With its repmgr.conf: "+byHand, c.Owner.Name, "FILE")}
	}
	return &Failover{Name: "repmgrd", Repmgr: &r,
		Steps: fmt.Sprintf("Run this again with --repmgr pause. Or: "+byHand, c.Owner.Name, ShellWord(r.Config))}
}

// service runs one of `repmgr service`'s commands.
func (r Repmgr) service(ctx context.Context, h Host, i Instance, args ...string) (string, error) {
	result, err := h.Run.Run(ctx, command.Spec{
		Args: append([]string{r.Program, "-f", r.Config, "service"}, args...),
		User: &i.Owner, Env: []string{"LC_ALL=C"}, Timeout: time.Minute,
	})
	if err != nil {
		err = errors.New(Redact(result.Explain(err).Error()))
	}
	return result.Stdout, err
}

// These are the columns of `repmgr service status --csv`.
const nodeName, nodeRole, nodeAnswers, nodeHasDaemon, nodePaused = 1, 2, 3, 4, 6

func (r Repmgr) nodes(ctx context.Context, h Host, i Instance) ([][]string, error) {
	output, err := r.service(ctx, h, i, "status", "--csv")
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
func (r Repmgr) IsPaused(ctx context.Context, h Host, i Instance) (bool, error) {
	absent := func(node []string) bool {
		return node[nodeRole] == "standby" && node[nodeAnswers] == "1" && node[nodeHasDaemon] != "1"
	}
	nodes, err := r.nodes(ctx, h, i)
	for began := time.Now(); slices.ContainsFunc(nodes, absent) && time.Since(began) < reconnection; {
		time.Sleep(200 * time.Millisecond)
		nodes, err = r.nodes(ctx, h, i)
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
func (r Repmgr) SetPaused(ctx context.Context, h Host, i Instance, paused bool) error {
	_, err := r.service(ctx, h, i, map[bool]string{true: "pause", false: "unpause"}[paused])
	return err
}
