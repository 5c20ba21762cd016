package sim

import (
	"fmt"
	"strings"
)

// SetPolicy writes pghuge's policy file.
func (h *Host) SetPolicy(content string) { h.write("/etc/pghuge/pghuge.toml", content) }

// Read returns a file's content, or "".
func (h *Host) Read(path string) string { return h.read(path) }

// Write is root's, to a file or to the kernel.
func (h *Host) Write(path, content string) {
	h.write(path, content)
	h.poked(path)
	h.publish()
}

// Remove takes a file or a directory away.
func (h *Host) Remove(path string) { h.remove(path) }

// Set changes a setting's line as an operator would, in Patroni's YAML for a member. It adds no line.
func (c *Cluster) Set(name, value string) {
	h := c.host
	path := c.source()
	if setLine(h.found[path], name, "") == h.found[path] {
		return
	}
	// Nothing could tell an operator's line from one of pghuge's with the same bytes.
	h.edits++
	line := fmt.Sprintf("%s = %s # edit %d", name, value, h.edits)
	if c.member != nil {
		line = fmt.Sprintf("%s: %q # edit %d", name, value, h.edits)
	}
	h.write(path, setLine(h.read(path), name, line))
	h.found[path] = setLine(h.found[path], name, line)
	if c.member != nil && c.supervisor != 0 {
		c.reloadPatroni()
	}
}

// Upgrade replaces the program under its server, as a package that does not stop it would.
func (c *Cluster) Upgrade() {
	if c.Server != nil && !c.Server.outdated {
		maps := procDir(c.Server.PID) + "/maps"
		c.host.write(maps, strings.TrimSuffix(c.host.read(maps), "\n")+" (deleted)\n")
		c.Server.outdated = true
	}
}

// Outdated reports whether its server runs a program that has been replaced.
func (c *Cluster) Outdated() bool { return c.Server != nil && c.Server.outdated }

// Start starts the cluster as its operator does. The server may fail to.
func (c *Cluster) Start() { c.StartWith(Fault{}) }

// StartWith is Start with a fault for the start hook.
func (c *Cluster) StartWith(hookFault Fault) {
	switch launcher := c.Spec.Launcher; {
	case c.Server != nil:
	case launcher == Unit || launcher == DebianUnit:
		c.startUnit(hookFault)
	case launcher != Patroni && launcher != Runit:
		_ = c.start(1, loginCgroup)
	case c.supervisor == 0:
		supervisor := task{parent: 1, args: []string{"/usr/bin/runsv"}, cwd: "/", cgroup: c.supervisorsCgroup()}
		if launcher == Patroni {
			supervisor.args = []string{"/usr/bin/patroni", c.member.file}
			c.reloadPatroni()
		}
		c.supervisor = c.host.spawn(supervisor)
	}
	c.supervise()
}

// Stop stops the server and its supervisor.
func (c *Cluster) Stop() {
	if c.supervisor != 0 {
		c.host.remove(procDir(c.supervisor))
		c.supervisor = 0
	}
	c.stop()
}

// Reboot cuts the power, which leaves the servers' lock files, and boots with so much RAM.
func (h *Host) Reboot(ram int) {
	for _, c := range h.Clusters {
		c.Server = nil
		c.supervisor = 0
	}
	h.powerOn(ram)
	h.reloadUnits()
	if h.Spec.Systemd {
		h.Pghuge(Fault{}, "guard")
	}
	h.applySysctl()
	if h.Spec.Systemd && h.Spec.BootService {
		h.Pghuge(Fault{}, "boot")
	}
	for _, c := range h.Clusters {
		switch {
		case c.Spec.Manual || c.Spec.Launcher == PgCtl:
		case c.unit != nil:
			c.startUnit(Fault{})
		default:
			c.Start()
		}
	}
}
