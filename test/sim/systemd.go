package sim

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/pghuge/pghuge/internal/systemd"
)

// unit is a cluster's service as the manager knows it.
type unit struct {
	name, template string
	// hook is the ExecStartPre that was there at the last reload, or "".
	hook     string
	starting bool
}

func (u *unit) cgroup() string { return "/system.slice/" + u.name }

func (h *Host) installUnit(name, service string, enabled bool) {
	h.write("/usr/lib/systemd/system/"+name, "[Service]\n"+service)
	if enabled {
		h.link("/etc/systemd/system/multi-user.target.wants/"+name, "/usr/lib/systemd/system/"+name)
	}
}

var startPre = regexp.MustCompile(`(?m)^ExecStartPre=-\+` + executable + ` (.*)$`)

func (c *Cluster) hookOnDisk() (hook string) {
	for _, file := range c.host.glob("/etc/systemd/system/" + c.unit.template + ".d/[^.]*.conf") {
		if match := startPre.FindStringSubmatch(c.host.read(file)); match != nil {
			hook = strings.ReplaceAll(match[1], "%n", c.unit.name)
		}
	}
	return hook
}

// Hooked reports whether the cluster's unit has a start hook.
func (c *Cluster) Hooked() bool { return c.unit != nil && c.hookOnDisk() != "" }

func (h *Host) reloadUnits() {
	for _, c := range h.Clusters {
		if c.unit != nil {
			c.unit.hook = c.hookOnDisk()
		}
	}
}

func (c *Cluster) inUnit() bool { return c.Server != nil && c.Server.cgroup == c.unit.cgroup() }

// startUnit runs the hook, whose failure counts for nothing, and then the server.
func (c *Cluster) startUnit(hookFault Fault) {
	if c.inUnit() {
		return
	}
	c.unit.starting = true
	if c.unit.hook != "" {
		c.host.Pghuge(hookFault, strings.Fields(c.unit.hook)...)
	}
	_ = c.start(1, c.unit.cgroup())
	c.unit.starting = false
}

// manager is systemd as one process reaches it. A job is over when Queue returns, unless its stop hangs.
type manager struct{ *Process }

func (m manager) cluster(name string) *Cluster {
	for _, c := range m.host.Clusters {
		if c.unit != nil && c.unit.name == name {
			return c
		}
	}
	return nil
}

func (m manager) State(_ context.Context, name string) (systemd.State, error) {
	m.live()
	c := m.cluster(name)
	if c == nil {
		return systemd.State{Active: "active"}, nil
	}
	state := systemd.State{Active: "inactive", NeedsReload: c.unit.hook != c.hookOnDisk()}
	switch {
	case c.unit.starting:
		state.Active = "activating"
		state.Busy = true
	case c.inUnit() && c.Server.stopping:
		state.Active = "deactivating"
		state.Busy = true
		state.MainPID = c.Server.PID
	case c.inUnit():
		state.Active = "active"
		state.MainPID = c.Server.PID
	}
	return state, nil
}

func (m manager) Queue(_ context.Context, verb systemd.Verb, name string) error {
	c := m.cluster(name)
	if name == systemd.WindowTimer {
		return m.change(Write, fmt.Sprintf("systemctl %s %s", verb, name), func() error { return nil })
	}
	if c == nil {
		panic("the simulator was asked for a job of " + name + ", which is no cluster's unit")
	}
	return m.change(Control, fmt.Sprintf("systemctl %s %s", verb, name), func() error {
		if verb != systemd.Start && c.inUnit() {
			c.stop()
		}
		if verb != systemd.Stop {
			c.startUnit(Fault{})
		}
		return nil
	})
}

func (m manager) Reload(context.Context) error {
	return m.change(Write, "systemctl daemon-reload", func() error {
		m.host.reloadUnits()
		return nil
	})
}

func (m manager) Adopt(context.Context, string, int) error { return nil }
