package rig

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Tools is where scripts/setup.sh puts programs.
func Tools() string { return cmp.Or(os.Getenv("PGHUGE_TOOLS"), "/opt/pghuge-test") }

// BinDir is where a major version's programs are, or "".
func BinDir(major int) string {
	for _, dir := range []string{fmt.Sprintf("/usr/lib/postgresql/%d/bin", major),
		fmt.Sprintf("%s/postgresql-%d/bin", Tools(), major)} {
		// An unpacked Debian package has a link there, and /proc shows the path behind it.
		if program, err := filepath.EvalSymlinks(dir + "/postgres"); err == nil {
			return filepath.Dir(program)
		}
	}
	return ""
}

// DebianMajor is the newest version that the distribution's packages have installed.
func DebianMajor(t testing.TB) int {
	for major := 30; major >= 13; major-- {
		if strings.HasPrefix(BinDir(major), "/usr/lib/") {
			return major
		}
	}
	Lacks(t, "Debian's PostgreSQL")
	return 0
}

// Cluster is a throwaway cluster that pg_ctl runs. It is stopped and deleted when the test ends.
type Cluster struct {
	DataDir, BinDir, Config, Log string
	Port                         int
	// User owns it.
	User string
	// Role and Database are those of the test's own logins. Both are postgres unless they are set.
	Role, Database string

	t testing.TB
}

var lastPort = 6000

// NewCluster makes a stopped cluster of Debian's version, with lines added to its postgresql.conf.
func NewCluster(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	return NewClusterOf(t, DebianMajor(t), settings...)
}

// NewClusterOf is NewCluster for a major version.
func NewClusterOf(t testing.TB, major int, settings ...string) *Cluster {
	t.Helper()
	lastPort++
	c := &Cluster{BinDir: BinDir(major), Port: lastPort, User: "postgres", t: t}
	if c.BinDir == "" {
		Lacks(t, fmt.Sprintf("PostgreSQL %d: scripts/setup.sh majors installs it", major))
	}
	template := c.template(major)
	c.Log = fmt.Sprintf("/var/log/postgresql/%d.log", c.Port)
	c.DataDir = fmt.Sprintf("/var/lib/postgresql/c%d", c.Port)
	c.Config = c.DataDir + "/postgresql.conf"
	Sh(t, `cp -a "$1" "$2"`, template, c.DataDir)
	c.Set(append([]string{"shared_buffers = 16MB", "listen_addresses = ''",
		"unix_socket_directories = '/run/postgresql'", fmt.Sprint("port = ", c.Port)}, settings...)...)
	t.Cleanup(func() {
		if c.PID() != 0 {
			c.Stop("immediate")
		}
		Must(t, os.RemoveAll(c.DataDir))
	})
	return c
}

// templatesVariable names a directory in which the sandboxes of one run share what initdb has made.
const templatesVariable = "PGHUGE_TEST_TEMPLATES"

// template returns a new data directory to copy, and makes it on first use.
func (c *Cluster) template(major int) string {
	templates := cmp.Or(os.Getenv(templatesVariable), "/var/lib/templates")
	template := fmt.Sprintf("%s/%d", templates, major)
	if _, err := os.Stat(template); err == nil {
		return template
	}
	Sh(c.t, `install -d -o postgres "$1"`, templates)
	// Another sandbox may be making it too, and the first to finish wins.
	partial := template + "-" + rand.Text()
	Must(c.t, c.Run("initdb", "--no-sync", "--auth=trust", "--locale=C", "--wal-segsize=1", "-D", partial))
	if err := os.Rename(partial, template); !errors.Is(err, fs.ErrExist) {
		Must(c.t, err)
	}
	return template
}

// Move gives the stopped cluster another data directory.
func (c *Cluster) Move(dataDir string) {
	Must(c.t, os.Rename(c.DataDir, dataDir))
	c.DataDir, c.Config = dataDir, dataDir+"/postgresql.conf"
}

// Set appends lines to postgresql.conf.
func (c *Cluster) Set(lines ...string) {
	Write(c.t, c.Config, Read(c.t, c.Config)+strings.Join(lines, "\n")+"\n")
}

// Write makes a file of the owner's in the data directory.
func (c *Cluster) Write(name, content string) string {
	path := filepath.Join(c.DataDir, name)
	Write(c.t, path, content)
	Sh(c.t, `chown "$1": "$2" "$(dirname "$2")"`, c.User, path)
	return path
}

// Command is one of the cluster's programs, as its owner.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	account, err := user.Lookup(c.User)
	Must(c.t, err)
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	cmd := exec.Command(filepath.Join(c.BinDir, program), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin", "PGDATA=" + c.DataDir, "PGHOST=/run/postgresql",
		fmt.Sprint("PGPORT=", c.Port), "PGUSER=" + cmp.Or(c.Role, "postgres"), "TEST_MARK=kept"}
	if c.Database != "" {
		cmd.Env = append(cmd.Env, "PGDATABASE="+c.Database)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	return cmd
}

// Run runs such a program.
func (c *Cluster) Run(program string, args ...string) error {
	if out, err := c.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// TryStart starts the server with options as pg_ctl -o takes them.
func (c *Cluster) TryStart(options ...string) error {
	if err := c.Run("pg_ctl", "start", "-l", c.Log, "-o", strings.Join(options, " ")); err != nil {
		return fmt.Errorf("%w\n%s", err, Read(c.t, c.Log))
	}
	return nil
}

// Start is TryStart that must work.
func (c *Cluster) Start(options ...string) *Cluster {
	c.t.Helper()
	Must(c.t, c.TryStart(options...))
	return c
}

// Stop stops the server in a mode of pg_ctl's, and waits until it has let go of its memory.
func (c *Cluster) Stop(mode string) {
	c.t.Helper()
	pid := c.PID()
	Must(c.t, c.Run("pg_ctl", "stop", "-W", "-m", mode))
	Await(c.t, "the postmaster has ended", func() bool { return !alive(pid) })
}

// Restart is a plain restart by an operator.
func (c *Cluster) Restart() {
	c.t.Helper()
	c.Stop("fast")
	c.Start()
}

func alive(pid int) bool {
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return len(cmdline) > 0
}

// PID is the postmaster's, or 0.
func (c *Cluster) PID() int {
	lock, _ := os.ReadFile(c.DataDir + "/postmaster.pid")
	first, _, _ := strings.Cut(string(lock), "\n")
	if pid, _ := strconv.Atoi(first); alive(pid) {
		return pid
	}
	return 0
}

// SQL runs a query and returns its bare result.
func (c *Cluster) SQL(query string) string {
	c.t.Helper()
	out, err := c.Command("psql", "-XAtqc", query).CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", query, err, out)
	}
	return strings.TrimSpace(string(out))
}

// WantHuge asserts that the server answers, and whether the kernel says that it is on huge pages.
func (c *Cluster) WantHuge(want bool) {
	c.t.Helper()
	c.SQL("select")
	Equal(c.t, "being on huge pages", strings.Contains(Read(c.t, fmt.Sprintf("/proc/%d/maps", c.PID())),
		"/anon_hugepage"), want)
}

// Files describes the configuration, with owners and modes, the sysctl files, and any temporary file among them.
func (c *Cluster) Files() string {
	return Sh(c.t, `find "$1" /etc/sysctl.d /etc/sysctl.conf -type f \( -name '*.conf' -o -name '*pghuge*' \) \
		-printf '%p %u %g %m ' -exec md5sum {} \; 2>/dev/null | sort || true`, c.DataDir)
}
