// Package sim is a simulated Linux host for tests: a kernel, PostgreSQL servers and whatever launches them, behind
// pghuge's three seams. It judges nothing, and it reads files with code of its own, so that it shares no mistake with
// the product. It needs no root, and touches nothing outside its directory but a port on the loopback.
package sim

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
)

// Spec is a host as it is first found. Memory is in megabytes, and a huge page has two.
type Spec struct {
	Systemd bool
	// BootService enables pghuge.service.
	BootService bool
	// RAM is all memory, of which programs other than PostgreSQL have Used.
	RAM, Used int
	// Pool is the count that the operator's own sysctl file sets, and Others what another program takes of it.
	Pool, Others int
	Clusters     []ClusterSpec
	// Machine may be changed for the next boot.
	Machine
}

// String is the host in a few lines.
func (s Spec) String() string {
	text := fmt.Sprintf("%dMB of RAM, %d used; a pool of %d, %d for others; systemd %t, pghuge.service %t",
		s.RAM, s.Used, s.Pool, s.Others, s.Systemd, s.BootService)
	for _, c := range s.Clusters {
		text += fmt.Sprintf("\n  %+v", c)
	}
	return text
}

// Host is one machine. Nothing happens on it between calls.
type Host struct {
	Spec     Spec
	Clusters []*Cluster
	Kernel   Kernel
	// Owner is the account that has every cluster.
	Owner string
	// Watch, if set, carries out each run of pghuge that no other run set off, for a test to look before and after.
	Watch func(p *Process, run func())

	tree
	program Program
	// current is the innermost run of pghuge, or nil.
	current   *Process
	watchdogs []watchdog
	lastPID   int
	// found is the configuration as it would be if only the operator had ever written to it.
	found map[string]string
	edits int
}

const executable = "/usr/bin/pghuge"

// New builds a host in a directory of its own under a Base, and boots it. Call it outside any synctest bubble:
// time stands still in one for as long as a listener waits there.
func New(base Base, spec Spec, program Program) *Host {
	account := must(user.Current())
	if os.Geteuid() == 0 {
		account = must(user.Lookup("nobody")) // PostgreSQL never runs as root
	}
	h := &Host{Spec: spec, Owner: account.Username, program: program, lastPID: 100}
	h.tree = newTree(base, must(strconv.Atoi(account.Uid)), must(strconv.Atoi(account.Gid)))
	h.write(executable, "")
	h.mkdir("/var/lib")
	h.write("/etc/sysctl.d/10-operator.conf", "vm.swappiness = 10\n")
	if spec.Pool > 0 {
		h.write("/etc/sysctl.d/20-pool.conf", fmt.Sprintf("vm.nr_hugepages = %d\n", spec.Pool))
	}
	if spec.Systemd {
		h.installUnit("pghuge-guard.service", "ExecStart="+executable+" guard\n", true)
		h.installUnit("pghuge.service", "ExecStart="+executable+" boot\n", spec.BootService)
	}
	if spec.GRUB {
		h.installProgram("/usr/sbin/update-grub")
		h.updateGrub()
	}
	for i, cluster := range spec.Clusters {
		h.Clusters = append(h.Clusters, h.install(i, cluster))
	}
	for _, c := range h.Clusters {
		if c.Spec.StandbyOf != 0 {
			c.primary = h.Clusters[c.Spec.StandbyOf-1]
		}
	}
	h.found = h.Configuration()

	h.powerOn(spec.RAM)
	h.applySysctl()
	for _, c := range h.Clusters {
		if !c.Spec.Stopped {
			c.Start()
		}
	}
	return h
}

// Close takes the host away.
func (h *Host) Close() {
	for _, c := range h.Clusters {
		if c.member != nil {
			c.member.api.Close()
		}
	}
	h.remove("/")
}

// Settle lets what is under way come to its end: a slow shutdown finishes, standbys connect, and supervisors and
// watchdogs start their servers.
func (h *Host) Settle() {
	for _, c := range h.Clusters {
		if c.Server != nil && c.Server.stopping {
			c.exit()
		}
		c.supervise()
		if c.Up() && c.Server.cutOff {
			c.Server.cutOff = false
			c.showChildren()
		}
	}
	h.runWatchdogs()
}

// String is the state in one line.
func (h *Host) String() string {
	parts := []string{fmt.Sprintf("pool %d (%d held, %d at boot), %dMB available",
		h.Kernel.Pages, h.held(), h.Persisted(), h.available())}
	for _, c := range h.Clusters {
		state := "down"
		if c.Server != nil {
			state = fmt.Sprint("holds ", c.Server.Pages)
		}
		if c.Overridden() {
			state += " as a last resort"
		}
		if work := c.Work(); work != "" {
			state += " during " + string(work)
		}
		if defect := c.Defect(); defect != "" {
			state += " with " + string(defect)
		}
		next := c.Next()
		parts = append(parts, fmt.Sprintf("%s %s, %s, needs %d", c.Name, state, next.HugePages, next.Pages()))
	}
	return strings.Join(parts, " | ")
}

// must panics, since a broken simulator may be deep inside a run of pghuge and far from the test's goroutine.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(fmt.Errorf("the simulator broke: %w", err))
	}
}
