package sim

import (
	"errors"
	"fmt"
	"strings"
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
}

const loginCgroup = "/user.slice/user-0.slice/session-1.scope"

var errExit = errors.New("exit status 1")

// start is a postmaster's: it reads its files, and takes huge pages, falls back or gives up.
func (c *Cluster) start(parent int, cgroup string) error {
	h, s := c.host, &Server{Settings: c.Next(), cgroup: cgroup}
	fits := s.Settings.Pages() <= h.Free()
	switch {
	case c.Server != nil:
		return c.fatal(`lock file "postmaster.pid" already exists`)
	case h.current.strikes(StartFails, "the start of "+c.Name):
		return c.fatal("could not create semaphores: No space left on device")
	case s.Settings.HugePages == "on" && !fits:
		return c.fatal("could not map anonymous shared memory: Cannot allocate memory")
	case s.Settings.HugePages != "off" && fits:
		s.Pages = s.Settings.Pages()
	}

	args := []string{c.binDir + "/postgres", "-D", c.DataDir}
	if c.debian != "" {
		args = append(args, "-c", "config_file="+c.configFile)
	}
	s.PID = h.spawn(task{parent: parent, args: args, cwd: c.DataDir, cgroup: cgroup, hugetlbMB: s.Pages * pageMB})
	h.link(procDir(s.PID)+"/fd/2", c.logFile)
	h.showSegment(s)
	c.Server = s
	h.publish()
	h.record(Event{Kind: Started, Cluster: c})
	h.write(c.DataDir+"/postmaster.opts", args[0]+` "`+strings.Join(args[1:], `" "`)+"\"\n")
	c.writeLock("ready")
	return nil
}

func (c *Cluster) writeLock(phase string) {
	c.host.write(c.DataDir+"/postmaster.pid", fmt.Sprintf(
		"%d\n%s\n946684800\n%d\n/run/postgresql\n\n  1234 5\n%-8s\n", c.Server.PID, c.DataDir, c.port, phase))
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
	c.host.record(Event{Kind: Stopped, Cluster: c, Leader: c.Leads()})
	if c.Server.stopping = true; c.host.current.strikes(StopHangs, "the stop of "+c.Name) {
		c.writeLock("stopping")
		return
	}
	c.exit()
}

func (c *Cluster) exit() {
	c.host.remove(c.DataDir + "/postmaster.pid")
	c.host.remove(procDir(c.Server.PID))
	c.Server = nil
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
