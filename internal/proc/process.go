// Package proc is the one reader of what /proc says about processes and their sockets.
//
// A process can end at any moment, and most of another user's entries take root. So a method that returns no error
// gives its zero value for what cannot be read.
package proc

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Process is a process's directory in /proc.
type Process struct {
	root safefile.Root
	dir  string
}

// Of is the process with that pid, which need not exist.
func Of(root safefile.Root, pid int) Process { return Process{root, fmt.Sprint("/proc/", pid)} }

// Self is the calling process.
func Self(root safefile.Root) Process { return Process{root, "/proc/self"} }

// PID is 0 for Self.
func (p Process) PID() int {
	pid, _ := strconv.Atoi(filepath.Base(p.dir))
	return pid
}

func (p Process) path(name string) string { return p.dir + "/" + name }

func (p Process) text(name string) string { return p.root.Text(p.path(name)) }

func (p Process) link(name string) string {
	target, _ := p.root.Readlink(p.path(name))
	return target
}

func (p Process) nulList(name string) []string {
	data, _ := p.root.ReadFile(p.path(name))
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// Name is the kernel's name for it, of at most 15 bytes. It is read for every process on the host, so it takes
// a third of the system calls of an ordinary read.
func (p Process) Name() string {
	fd, err := unix.Open(p.root.Path(p.path("comm")), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	var buffer [16]byte
	n, _ := unix.Read(fd, buffer[:])
	_ = unix.Close(fd)
	return strings.TrimSuffix(string(buffer[:max(n, 0)]), "\n")
}

// Args is its command line. A zombie has none.
func (p Process) Args() []string { return p.nulList("cmdline") }

// Title is its command line as ps shows it. PostgreSQL's processes write there what they are doing.
func (p Process) Title() string { return strings.TrimSpace(strings.Join(p.Args(), " ")) }

// Env is the environment that it was started with.
func (p Process) Env() Env { return p.nulList("environ") }

// Env is a list of name=value.
type Env []string

// Get is "" for a variable that is not set.
func (e Env) Get(name string) string {
	for _, entry := range e {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// Cwd is its working directory.
func (p Process) Cwd() string { return p.link("cwd") }

// deleted is how /proc marks a file that has been removed, or replaced by an upgrade.
const deleted = " (deleted)"

// Program is the path of its executable. replaced says that this is no longer the file at that path.
func (p Process) Program() (path string, replaced bool) {
	return strings.CutSuffix(p.link("exe"), deleted)
}

// Namespace identifies its namespace of a kind, such as "mnt".
func (p Process) Namespace(kind string) string { return p.link("ns/" + kind) }

// OpenNamespace opens that namespace, to enter it.
func (p Process) OpenNamespace(kind string) (*os.File, error) {
	return os.Open(p.root.Path(p.path("ns/" + kind)))
}

// RootDir is a path that leads into its own mount namespace.
func (p Process) RootDir() string { return p.path("root") }

// Cgroups has a path for each version 1 controller, and under "" the unified one.
func (p Process) Cgroups() map[string]string {
	groups := map[string]string{}
	for line := range strings.Lines(p.text("cgroup")) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				groups[controller] = fields[2]
			}
		}
	}
	return groups
}

// Owner is the user to whom its directory belongs. exists is false once it has ended and been reaped.
func (p Process) Owner() (uid int, exists bool) {
	info, err := p.root.Stat(p.dir)
	if err != nil {
		return 0, false
	}
	return safefile.Owner(info), true
}

// LoginUID is the user who logged in to the session that it comes from. known is false where nobody did.
func (p Process) LoginUID() (uid int, known bool) {
	const noLogin = math.MaxUint32
	n, err := strconv.ParseUint(p.text("loginuid"), 10, 32)
	return int(n), err == nil && n != noLogin
}

// OOMScore is its oom_score_adj.
func (p Process) OOMScore() string { return p.text("oom_score_adj") }

// SetOOMScore sets that. A container may forbid it.
func (p Process) SetOOMScore(score string) error {
	return os.WriteFile(p.root.Path(p.path("oom_score_adj")), []byte(score), 0)
}

var limitLine = regexp.MustCompile(`(?m)^Max \D+? (\d+|unlimited) +(\d+|unlimited) `)

// Limits has the soft and the hard limit of each resource, in the kernel's order.
func (p Process) Limits() (limits []unix.Rlimit) {
	limit := func(word string) uint64 {
		if n, err := strconv.ParseUint(word, 10, 64); err == nil {
			return n
		}
		return unix.RLIM_INFINITY
	}
	for _, m := range limitLine.FindAllStringSubmatch(p.text("limits")+" ", -1) {
		limits = append(limits, unix.Rlimit{Cur: limit(m[1]), Max: limit(m[2])})
	}
	return limits
}
