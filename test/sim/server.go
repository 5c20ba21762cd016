package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Server is a running postmaster.
type Server struct {
	PID int
	// Settings are those that it started with.
	Settings Settings
	// Pages is 0 on small pages.
	Pages int

	cgroup   string
	stopping bool
	options  []string
	// children has the pids of the processes that show something, by title.
	children map[string]int

	// outdated says that its program has been replaced since it started.
	outdated bool

	work Work
	// workEnds is zero for work that goes on.
	workEnds time.Time
	// A standby streams from then on, unless it is cut off.
	streamsFrom time.Time
	cutOff      bool
}

// overrides reports whether its command line has a setting.
func (s *Server) overrides(name string) bool {
	return slices.ContainsFunc(s.options, func(option string) bool { return strings.HasPrefix(option, name+"=") })
}

// Overridden reports whether pghuge has started its server as a last resort.
func (c *Cluster) Overridden() bool {
	return c.Server != nil && c.Server.overrides("pghuge.last_resort")
}

const (
	loginCgroup = "/user.slice/user-0.slice/session-1.scope"
	socketDir   = "/run/postgresql"
)

var errExit = errors.New("exit status 1")

// start is a postmaster's: it reads its files, and takes huge pages, falls back or gives up.
func (c *Cluster) start(parent int, cgroup string, options ...string) error {
	if options == nil {
		options = []string{"-D", c.DataDir}
		if c.debian != "" {
			options = append(options, "-c", "config_file="+c.configFile)
		}
	}
	h := c.host
	s := &Server{Settings: c.nextWith(options), cgroup: cgroup, options: options}
	fits := s.Settings.Pages() <= h.obtainable()
	defect := c.defect(s.Settings)
	switch {
	case c.Server != nil:
		return c.fatal(`lock file "postmaster.pid" already exists`)
	case defect != "":
		return c.fatal(fatalMessages[defect])
	case h.current.strikes(StartFails, "the start of "+c.Name):
		return c.fatal("could not create semaphores: No space left on device")
	case s.Settings.HugePages == "on" && !fits:
		return c.fatal("could not map anonymous shared memory: Cannot allocate memory")
	case s.Settings.HugePages != "off" && fits:
		s.Pages = s.Settings.Pages()
	}

	args := append([]string{c.binDir + "/postgres"}, options...)
	s.PID = h.spawn(task{parent: parent, args: args, cwd: c.DataDir, cgroup: cgroup, hugetlbMB: s.Pages * pageMB})
	h.link(procDir(s.PID)+"/fd/2", c.logFile)
	h.showSegment(s)
	c.Server = s
	h.publish()
	h.record(Event{Kind: Started, Cluster: c, LastResort: c.Overridden()})
	h.write(c.DataDir+"/postmaster.opts", args[0]+` "`+strings.Join(args[1:], `" "`)+"\"\n")
	h.give(c.DataDir + "/postmaster.opts")
	c.hideEdits()
	c.writeLock("ready")
	c.writeControl()
	c.follow()
	c.showReceivers()
	return nil
}

func (c *Cluster) writeLock(phase string) {
	c.host.write(c.DataDir+"/postmaster.pid", fmt.Sprintf(
		"%d\n%s\n946684800\n%d\n%s\n\n  1234 5\n%-8s\n", c.Server.PID, c.DataDir, c.port, socketDir, phase))
}

func (c *Cluster) fatal(message string) error {
	c.host.write(c.logFile, c.host.read(c.logFile)+"FATAL:  "+message+"\n")
	c.host.record(Event{Kind: FailedToStart, Cluster: c})
	return errExit
}

// stop is a fast shutdown. One that hangs ends with Settle.
func (c *Cluster) stop() {
	if !c.Up() {
		return
	}
	c.host.record(Event{
		Kind: Stopped, Cluster: c, Leader: c.Leads(),
		Work: c.Work(), Foreseeable: c.Foreseeable(), Streaming: c.host.streaming(),
	})
	c.Server.stopping = true
	c.showReceivers()
	if c.host.current.strikes(StopHangs, "the stop of "+c.Name) {
		c.writeLock("stopping")
		return
	}
	c.exit()
}

func (c *Cluster) exit() {
	if c.Server.Pages > 0 && c.host.isPinned(c.Server) {
		c.host.Kernel.pinned = c.Server.Pages
	}
	c.host.remove(c.DataDir + "/postmaster.pid")
	c.host.remove(procDir(c.Server.PID))
	c.Server = nil
	c.writeControl()
	c.host.publish()
}

// supervise is one round of runsv or Patroni, which start a server whenever it is down.
func (c *Cluster) supervise() {
	if c.supervisor != 0 && c.Server == nil {
		_ = c.start(c.supervisor, c.supervisorsCgroup())
	}
}

func (c *Cluster) supervisorsCgroup() string {
	if !c.host.Spec.Systemd {
		return "/"
	}
	return "/system.slice/" + string(c.Spec.Launcher) + ".service"
}
