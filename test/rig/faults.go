package rig

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
)

// AddUnit gives the cluster a unit file that is not enabled, and returns its name, which becomes the cluster's too.
func (c *Cluster) AddUnit() string {
	name := fmt.Sprint("postgresql-", c.Port)
	path := "/etc/systemd/system/" + name + ".service"
	Write(c.t, path, fmt.Sprintf("[Service]\nUser=%s\nExecStart=%s/postgres -D %s\n", c.User, c.BinDir, c.DataDir))
	c.t.Cleanup(func() { Must(c.t, os.Remove(path)) })
	return name
}

// StartSupervised starts the server as the child of a shell that is called runsv, as runit's supervisor is.
func (c *Cluster) StartSupervised() {
	c.t.Helper()
	runsv := c.DataDir + "/runsv"
	Sh(c.t, `ln -sf /bin/sh "$1"`, runsv)
	// The last command keeps the shell from replacing itself with the server.
	cmd := c.Command("postgres")
	cmd.Path, cmd.Args = runsv, []string{runsv, "-c", `"$0" -D "$PGDATA" >>"$1" 2>&1; :`, cmd.Path, c.Log}
	Must(c.t, cmd.Start())
	go func() { _ = cmd.Wait() }()
	Await(c.t, "the supervised server is up", func() bool { return c.Run("psql", "-c", "select") == nil })
}

// HangStop freezes a backend, so that a shutdown waits for it until resume is called or the test ends.
func (c *Cluster) HangStop() (resume func()) {
	c.t.Helper()
	client := c.Command("psql", "-X", "-d", "application_name=frozen")
	input, err := client.StdinPipe()
	Must(c.t, err)
	Must(c.t, client.Start())
	var backend int
	Await(c.t, "the client is idle", func() bool {
		backend, _ = strconv.Atoi(
			c.SQL("select pid from pg_stat_activity where application_name = 'frozen' and state = 'idle'"))
		return backend != 0
	})
	Must(c.t, syscall.Kill(backend, syscall.SIGSTOP))
	resume = sync.OnceFunc(func() { _, _, _ = syscall.Kill(backend, syscall.SIGCONT), input.Close(), client.Wait() })
	c.t.Cleanup(resume)
	return resume
}

// Stall is a directory for --bindir. Its postgres is the cluster's own, except for one call, which waits and fails.
type Stall struct {
	BinDir string
	c      *Cluster
}

// Stall holds up the first call of postgres at which a shell condition is true. $config is postgresql.conf there.
func (c *Cluster) Stall(condition string) Stall {
	s := Stall{fmt.Sprint("/var/lib/postgresql/stall", c.Port), c}
	Write(c.t, s.BinDir+"/postgres", fmt.Sprintf(`#!/bin/sh
here=%s config=%s
if %s && mv "$here/armed" "$here/waiting" 2>/dev/null; then
	while [ -e "$here/waiting" ]; do sleep 0.02; done
	exit 1
fi
exec %s/postgres "$@"
`, s.BinDir, c.Config, condition, c.BinDir))
	Sh(c.t, `cd "$1"; chmod 755 postgres; ln -sf "$2"/{pg_ctl,psql} .; touch armed; chown "$3": .`,
		s.BinDir, c.BinDir, c.User)
	c.t.Cleanup(func() { Must(c.t, os.RemoveAll(s.BinDir)) })
	return s
}

// Await waits until the call is held up.
func (s Stall) Await() {
	s.c.t.Helper()
	Await(s.c.t, "postgres is called", func() bool {
		_, err := os.Stat(s.BinDir + "/waiting")
		return err == nil
	})
}

// Fail lets the call end.
func (s Stall) Fail() { Must(s.c.t, os.Remove(s.BinDir+"/waiting")) }
