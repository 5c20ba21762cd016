package pgpool

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/proc"
)

// verdict is what one Pgpool means for one server.
type verdict struct {
	// config is the path of pgpool.conf, if it could be read.
	config    string
	leadsHere bool
	// hasPeers says that it is one of a watchdog cluster, whose other nodes have the same backends.
	hasPeers bool
	// danger continues "process N", and is "" where a restart is harmless.
	danger string
}

func (p process) judge(ctx context.Context, server Server) verdict {
	unknown := func(err error) verdict {
		return verdict{danger: fmt.Sprintf("may lead to this server: cannot read its configuration: %v", err)}
	}
	f := files{p, server.Owner}
	path, err := f.configFile()
	if err != nil {
		return unknown(err)
	}
	// pgpool.conf has the grammar of postgresql.conf.
	loaded, err := pgconf.Load(f, path, "")
	if err != nil {
		return unknown(err)
	}

	c := config{loaded}
	v := verdict{config: path}
	for _, node := range c.nodes() {
		here, err := f.leadsTo(ctx, c, node, server)
		if !here && err == nil {
			continue
		}
		v.leadsHere = v.leadsHere || here
		v.hasPeers = c.Bool("use_watchdog", false)
		danger := f.danger(c, node)
		switch {
		case danger == "":
		case here:
			v.danger = fmt.Sprintf("has this server as backend %s in %s, and %s", node, path, danger)
			return v
		default:
			v.danger = fmt.Sprintf("may have this server as backend %s in %s: %v", node, path, err)
		}
	}
	return v
}

// danger says why the restart of a node could end in a failover, or is "".
func (f files) danger(c config, node string) string {
	if danger := c.danger(node, f.knowsShutdownSetting); danger != "" {
		return danger
	}
	if c.Bool("use_watchdog", false) {
		return "the other nodes of its watchdog have settings that cannot be seen from here"
	}
	if path := f.changedSinceStart(c); path != "" {
		return path + " has changed since it started, so it may still run with settings that fail over"
	}
	return ""
}

// knowsShutdownSetting tells Pgpool 4.3 and later from the versions that always fail over when a backend shuts down.
func (f files) knowsShutdownSetting() bool {
	return !f.replaced && f.programHas("failover_on_backend_shutdown")
}

// changedSinceStart names a file that Pgpool may not have read as it is now. A reload leaves no trace to go by.
func (f files) changedSinceStart(c config) string {
	for _, path := range slices.Sorted(maps.Keys(c.Files)) {
		info, err := f.treeFor(path).Stat(f.outside(path))
		if err != nil {
			return path
		}
		changed := time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
		if changed.After(f.started.Add(2 * proc.Tick)) {
			return path
		}
	}
	return ""
}

const lookupTimeout = 3 * time.Second

// leadsTo reports whether a node is the server. An error means that it may be.
func (f files) leadsTo(ctx context.Context, c config, node string, server Server) (bool, error) {
	if c.Int("backend_port"+node, 0) != int64(server.Port) {
		return false, nil
	}
	hosts, err := f.destinations(ctx, c.Value("backend_hostname"+node, ""))
	if err != nil {
		return false, err
	}
	for _, host := range hosts {
		if here, err := server.ListensAt(f.root.As(&f.user), host); here || err != nil {
			return here, err
		}
	}
	return false, nil
}

// destinations lists the socket directories or addresses that a backend_hostname stands for, as pghuge would name them.
func (p process) destinations(ctx context.Context, host string) (hosts []string, err error) {
	if host == "" {
		// The default is compiled in: the first is Pgpool's own, the second that of the distributions' packages.
		return []string{p.outside("/tmp"), p.outside("/run/postgresql")}, nil
	}
	if strings.HasPrefix(host, "/") {
		return []string{p.outside(host)}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, fmt.Errorf("cannot resolve its host name: %w", err)
	}
	if p.hasOwn("net") {
		addresses = slices.DeleteFunc(addresses, netip.Addr.IsLoopback)
	}
	for _, address := range addresses {
		hosts = append(hosts, address.Unmap().String())
	}
	return hosts, nil
}

// config is pgpool.conf. A node is the number at the end of the names of one backend's settings.
type config struct{ pgconf.Config }

func (c config) nodes() (nodes []string) {
	for _, s := range c.Settings {
		if node, found := strings.CutPrefix(s.Name, "backend_port"); found {
			nodes = append(nodes, node)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

func (c config) mayFailOver(node string) bool {
	return !slices.Contains(strings.Split(c.Value("backend_flag"+node, ""), "|"), "DISALLOW_TO_FAILOVER")
}

// danger names the setting by which the restart of a node would detach a backend, or is "".
func (c config) danger(node string, knowsShutdownSetting func() bool) string {
	// A primary counts as false while one of its standbys does not stream, so this can detach another node.
	if c.Bool("detach_false_primary", false) && slices.ContainsFunc(c.nodes(), c.mayFailOver) {
		return "detach_false_primary is on"
	}
	if !c.mayFailOver(node) {
		return ""
	}
	onError := c.Bool("failover_on_backend_error", true) || c.Bool("fail_over_on_backend_error", false)
	period := c.Value("health_check_period"+node, c.Value("health_check_period", "0"))
	mode := c.Enum("backend_clustering_mode", "streaming_replication")
	var trigger string
	switch {
	case onError:
		trigger = "failover_on_backend_error is on"
	case period != "0" && period != "0s":
		trigger = "its health check is on"
	case mode == "native_replication" || mode == "snapshot_isolation":
		trigger = "it detaches a backend that shuts down in " + mode + " mode"
	case !knowsShutdownSetting():
		trigger = "it may be older than 4.3, and so detach a backend that shuts down"
	case c.Bool("failover_on_backend_shutdown", true):
		// The manual gives off as the default. It is on up to 4.3.8, 4.4.5 and 4.5.0.
		trigger = "failover_on_backend_shutdown is not set to off"
	default:
		return ""
	}
	return fmt.Sprintf("%s while backend_flag%s allows a failover", trigger, node)
}
