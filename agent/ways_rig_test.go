package agent_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pghuge/pghuge/agent"
	"github.com/pghuge/pghuge/test/rig"
	"github.com/pghuge/pghuge/test/sim"
)

// operator does on a simulated host what a fix says.
type operator struct {
	*sim.Host
	t *testing.T
	// id is the blocker to get out of, and met says that it has been seen.
	id  string
	met bool
	// a is the first cluster.
	a *sim.Cluster
}

// play follows one way, which must end with every server up and a check that is not critical.
func (w way) play(t *testing.T, base sim.Base) {
	host := sim.New(base, w.host, agent.RunOn)
	defer host.Close()
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Second) // for the goroutines that watch a start to end
		o := &operator{Host: host, t: t, id: w.id, a: host.Clusters[0]}
		o.SetPolicy("")
		w.follow(o)
		rig.Equal(t, "having met the blocker", o.met, true)
		for _, c := range host.Clusters {
			rig.Equal(t, c.Name+" being up", c.Up(), true)
		}
		o.pghuge("check").WantNotCritical()
	})
}

// hostWith has 4GB of RAM, systemd where it can, and a running server of 32MB under each launcher.
func hostWith(launchers ...sim.Launcher) sim.Spec {
	spec := sim.Spec{Systemd: !slices.Contains(launchers, sim.CtlCluster), RAM: 4096, Used: 200}
	for _, launcher := range launchers {
		spec.Clusters = append(spec.Clusters, sim.ClusterSpec{Launcher: launcher, Settings: sim.Settings{SharedBuffers: 32}})
	}
	return spec
}

func with(spec sim.Spec, change func(*sim.Spec)) sim.Spec {
	spec.Clusters = slices.Clone(spec.Clusters)
	change(&spec)
	return spec
}

func unitOn(machine sim.Machine) sim.Spec {
	return with(hostWith(sim.Unit), func(s *sim.Spec) { s.Machine = machine })
}

// SetPolicy adds the owner of the simulated clusters.
func (o *operator) SetPolicy(text string) {
	o.Host.SetPolicy(fmt.Sprintf("discovery.owners = [%q]\n%s", o.Owner, text))
}

// pghuge runs a command, and says yes if it asks.
func (o *operator) pghuge(args string) rig.Report {
	o.t.Helper()
	p := o.Pghuge(sim.Fault{}, append(strings.Fields(args), "--json")...)
	report := rig.ParseReport(o.t, p.Code, p.Stdout, p.Stderr)
	if report.Error != nil && report.Error.ID == "not-confirmed" {
		return o.pghuge(args + " --yes")
	}
	return report
}

func (o *operator) must(args string) {
	o.t.Helper()
	o.pghuge(args).WantSuccess()
}

// stopped runs a command that the blocker must stop.
func (o *operator) stopped(args string) rig.Fix {
	o.t.Helper()
	o.met = true
	return o.pghuge(args).Fix(o.id)
}

// paste runs every command of a fix.
func (o *operator) paste(fix rig.Fix) {
	o.t.Helper()
	for _, command := range fix.Commands() {
		if args, ours := strings.CutPrefix(command, "pghuge "); ours {
			o.must(args)
		} else {
			rig.Must(o.t, o.Type(command))
		}
	}
}

func (o *operator) edit(path, old, replacement string) {
	o.t.Helper()
	rig.Equal(o.t, path+" having "+old, strings.Contains(o.Read(path), old), true)
	o.Write(path, strings.Replace(o.Read(path), old, replacement, 1))
}

func (o *operator) add(path, lines string) { o.Write(path, o.Read(path)+lines+"\n") }

func (o *operator) number(text string) int {
	o.t.Helper()
	n, err := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(text))
	rig.Must(o.t, err)
	return n
}

// resize gives servers so many megabytes of shared_buffers, on huge pages.
func (o *operator) resize(megabytes ...int) {
	o.t.Helper()
	o.must("apply")
	for i, c := range o.Clusters {
		c.Set("shared_buffers", fmt.Sprint(megabytes[i], "MB"))
	}
	o.must("apply")
	for _, c := range o.Clusters {
		c.Stop()
		c.Start()
	}
}

// shrink reboots with less RAM, and tries to start what does not start by itself.
func (o *operator) shrink(ram int) {
	o.t.Helper()
	o.Reboot(ram)
	for _, c := range o.Clusters {
		c.Start()
	}
	rig.Equal(o.t, "a server being down", slices.ContainsFunc(o.Clusters, func(c *sim.Cluster) bool { return !c.Up() }), true)
}

// lower follows the advice to lower a cluster's shared_buffers, once a clearly larger value has been refused.
func (o *operator) lower(c *sim.Cluster, command string) {
	o.t.Helper()
	named := func() (rig.Fix, int) {
		fix := o.stopped(command)
		return fix, o.number(fix.Says("Lower shared_buffers of " + c.Name + " to *MB, the most that fits")[0])
	}
	_, fits := named()
	before := c.Written().SharedBuffers
	c.Set("shared_buffers", fmt.Sprint(fits+96, "MB"))
	o.pghuge("plan").Want(1, "refused")
	c.Set("shared_buffers", fmt.Sprint(before, "MB"))

	fix, _ := named()
	if strings.Contains(fix.Fix, "in Patroni's configuration, then:") {
		c.Set("shared_buffers", fmt.Sprint(fits, "MB"))
	}
	o.paste(fix)
	rig.Equal(o.t, "shared_buffers", c.Next().SharedBuffers, fits)
}
