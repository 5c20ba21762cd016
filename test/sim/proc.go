package sim

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// task is a process as /proc shows it.
type task struct {
	pid, parent int
	args, env   []string
	cwd, cgroup string
	// root is false for a process of the clusters' owner.
	root      bool
	hugetlbMB int
}

func procDir(pid int) string { return fmt.Sprint("/proc/", pid) }

// spawn gives a task the next pid, shows it and returns the pid.
func (h *Host) spawn(t task) int {
	h.lastPID++
	t.pid = h.lastPID
	h.show(t)
	return t.pid
}

func (h *Host) show(t task) {
	dir := procDir(t.pid)
	comm := filepath.Base(t.args[0])
	uid := h.uid
	gid := h.gid
	if t.root {
		uid = 0
		gid = 0
	}
	h.write(dir+"/comm", comm+"\n")
	h.write(dir+"/cmdline", strings.Join(t.args, "\x00")+"\x00")
	h.write(dir+"/environ", strings.Join(append(t.env, "LANG=C"), "\x00")+"\x00")
	h.write(dir+"/cgroup", "0::"+t.cgroup+"\n")
	h.write(dir+"/stat", fmt.Sprintf("%d (%s) S %d%s\n", t.pid, comm, t.parent, strings.Repeat(" 0", 48)))
	h.write(dir+"/status", fmt.Sprintf(
		"Name:\t%s\nState:\tS (sleeping)\nTgid:\t%d\nPid:\t%[2]d\nPPid:\t%d\nUid:%s\nGid:%s\n"+
			"Groups:\t%d\nNSpid:\t%[2]d\nVmPTE:\t100 kB\nHugetlbPages:\t%[7]d kB\n",
		comm, t.pid, t.parent, strings.Repeat(fmt.Sprint("\t", uid), 4), strings.Repeat(fmt.Sprint("\t", gid), 4), gid,
		t.hugetlbMB<<10))
	h.link(dir+"/cwd", t.cwd)
	h.link(dir+"/exe", t.args[0])
	h.write(dir+"/maps", "400000-500000 r-xp 00000000 00:01 1 "+t.args[0]+"\n")
	if !t.root {
		h.give(dir)
	}
}

// showSegment adds a server's shared memory to its process.
func (h *Host) showSegment(s *Server) {
	const from = 0x7f0000000000
	name := "/dev/zero"
	length := s.Settings.segment()
	pageKB := 4
	if s.Pages > 0 {
		name = "/anon_hugepage"
		length = s.Pages * pageMB
		pageKB = pageMB << 10
	}
	addresses := fmt.Sprintf("%x-%x", from, from+length<<20)
	h.write(procDir(s.PID)+"/smaps", fmt.Sprintf(
		"%s rw-s 00000000 00:01 1024 %s (deleted)\nSize: %d kB\nKernelPageSize: %d kB\n",
		addresses, name, length<<10, pageKB))
	h.mkdir(procDir(s.PID) + "/map_files")
	check(os.Link(string(h.base)+residentFile, h.dir+procDir(s.PID)+"/map_files/"+addresses))
}

// isPinned reports whether pghuge, which runs in this process, has the server's segment open.
func (h *Host) isPinned(s *Server) bool {
	return slices.ContainsFunc(must(filepath.Glob("/proc/self/fd/*")), func(fd string) bool {
		target, _ := os.Readlink(fd)
		return strings.HasPrefix(target, h.dir+procDir(s.PID)+"/map_files/")
	})
}

// showChildren brings the server's processes in line with what it does. One that stays keeps its pid.
func (c *Cluster) showChildren() {
	h := c.host
	s := c.Server
	titles := []string{signs[c.Work()].title}
	if c.receives() {
		titles = append(titles, "walreceiver")
	}
	old := s.children
	list := ""
	s.children = map[string]int{}
	for _, title := range titles {
		if title == "" {
			continue
		}
		pid, stays := old[title]
		delete(old, title)
		if !stays {
			pid = h.spawn(task{parent: s.PID, args: []string{c.binDir + "/postgres"}, cwd: c.DataDir, cgroup: s.cgroup})
			h.write(procDir(pid)+"/cmdline", "postgres: "+title+"\x00")
		}
		s.children[title] = pid
		list = list + fmt.Sprint(pid, " ")
	}
	for _, pid := range old {
		h.remove(procDir(pid))
	}
	h.write(fmt.Sprintf("%s/task/%d/children", procDir(s.PID), s.PID), list)
}
