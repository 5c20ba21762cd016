//go:build packages

package packaging

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// insideSandbox reports whether the test is in scripts/sandbox.sh. If it is not, this has run it there.
func insideSandbox(t *testing.T) bool {
	return rig.InOwnSandbox(t, distVariable+"="+dist)
}

// sharedLog is written by every server, so that the order of its lines is the order of events.
const sharedLog = "/var/log/postgresql/all.log"

// startPair starts a primary and a streaming standby, which the log calls name-primary and name-standby.
func startPair(t *testing.T, name, standbyDir string) (primary, standby *rig.Cluster) {
	primary = rig.NewCluster(t, "log_line_prefix = '"+name+"-primary '", "wal_retrieve_retry_interval = 500ms")
	standby = rig.NewCluster(t)
	primary.Log, standby.Log = sharedLog, sharedLog
	primary.Start()
	standby.Move("/var/lib/postgresql/" + standbyDir)
	rig.Must(t, os.RemoveAll(standby.DataDir))
	rig.Must(t, primary.Run("pg_basebackup", "-R", "-c", "fast", "--no-sync", "-D", standby.DataDir))
	standby.Set("log_line_prefix = '"+name+"-standby '", fmt.Sprint("port = ", standby.Port))
	awaitReceiver(t, standby.Start(), "streaming")
	return primary, standby
}

func awaitReceiver(t *testing.T, standby *rig.Cluster, status string) {
	rig.Await(t, "the WAL receiver's status is '"+status+"'", func() bool {
		return standby.SQL("select status from pg_stat_wal_receiver") == status
	})
}

// takeEvents empties the log, and returns each stop in it, and each time that a standby began to stream.
func takeEvents(t *testing.T) string {
	var events []string
	lines := regexp.MustCompile(`(?m)^(\S+) LOG: +(received \w+ shutdown|started streaming WAL)`)
	for _, match := range lines.FindAllStringSubmatch(rig.Read(t, sharedLog), -1) {
		events = append(events, map[byte]string{'r': "stop:", 's': "streams:"}[match[2][0]]+match[1])
	}
	rig.Must(t, os.Truncate(sharedLog, 0))
	return strings.Join(slices.Compact(events), " ")
}

// controllerOf has one inventory host for each list of clusters, in that order. All of them are this machine.
func controllerOf(t *testing.T, hosts ...[]*rig.Cluster) *Controller {
	inventory := "postgresql:\n  vars: {ansible_connection: local, ansible_become: false, pghuge_executable: " +
		unpack(t, "*_amd64.deb") + "/usr/bin/pghuge}\n  hosts:\n"
	for i, clusters := range hosts {
		inventory += fmt.Sprintf("    db%d:\n      pghuge_pgdata:\n", i)
		for _, cluster := range clusters {
			inventory += fmt.Sprintf("        - !unsafe %q\n", cluster.DataDir)
		}
	}
	rig.Sh(t, `truncate --no-create --size 0 "$1"`, sharedLog)
	return NewController(t, inventory)
}

func TestARealStandbyMovesBeforeItsPrimaryAndBack(t *testing.T) {
	if !insideSandbox(t) {
		return
	}
	primary, standby := startPair(t, "x", "standby")
	c := controllerOf(t, []*rig.Cluster{primary}, []*rig.Cluster{standby})
	const order = "stop:x-standby streams:x-standby stop:x-primary streams:x-standby"

	c.Play(rolling, "-e", "pghuge_serial=2").WantChanged(2)
	rig.Equal(t, "what the servers logged", takeEvents(t), order)
	primary.WantHuge(true)
	standby.WantHuge(true)

	c.Play(rolling).WantChanged(0)
	rig.Equal(t, "what the servers logged", takeEvents(t), "")

	primary.Set("max_connections = 120", "shared_buffers = 64MB")
	standby.Set("max_connections = 120", "shared_buffers = 64MB")
	c.Play(rolling, "-e", "pghuge_state=restarted").WantChanged(2)
	rig.Equal(t, "what the servers logged for a rolling restart", takeEvents(t), order)
	rig.Equal(t, "the primary's limit", primary.SQL("show max_connections"), "120")
	primary.WantHuge(true)

	rig.Write(t, c.Dir+"/handler.yml", `
- hosts: postgresql
  gather_facts: false
  serial: 1
  tasks:
    - lineinfile: {path: "{{ pghuge_pgdata[0] }}/postgresql.conf", line: "{{ 'shared_buffers = 32MB' if 'standby' in pghuge_pgdata[0] else 'work_mem = 5MB' }}"}
      notify: Restart PostgreSQL
  handlers:
    - name: Restart PostgreSQL
      pghuge.postgresql.pghuge: {state: restarted, pgdata: "{{ pghuge_pgdata }}", executable: "{{ pghuge_executable }}"}
`)
	c.Play("handler.yml").WantChanged(3)
	rig.Equal(t, "what the servers logged for the handler", takeEvents(t), "stop:x-standby streams:x-standby")

	c.Play(rolling, "-e", "pghuge_state=absent").WantChanged(2)
	rig.Equal(t, "what the servers logged", takeEvents(t), order)
	primary.WantHuge(false)
	standby.WantHuge(false)
	rig.Equal(t, "the pool", rig.Pool(t), 0)

	// pghuge_package would install it on this machine, so the survey gets the controller's own.
	t.Setenv("PATH", unpack(t, "*_amd64.deb")+"/usr/bin:"+os.Getenv("PATH"))
	rig.Must(t, os.Symlink("inventory", c.Dir+"/hosts"))
	for _, command := range rig.ManualCommands(t, "rollout.md", "6. Do the fleet") {
		c.Run(strings.Fields(command)...).WantExit(0)
	}
	rig.Equal(t, "what the servers logged for the manual's commands", takeEvents(t), order)
}

func TestARealStandbyThatIsNotReadyKeepsItsPrimaryUntouched(t *testing.T) {
	if !insideSandbox(t) {
		return
	}
	primary, standby := startPair(t, "x", "standby")
	c := controllerOf(t, []*rig.Cluster{primary}, []*rig.Cluster{standby})
	files := primary.Files()
	conninfo := standby.SQL("select quote_literal(current_setting('primary_conninfo'))")
	connect := func(conninfo, status string) {
		standby.SQL("alter system set primary_conninfo = " + conninfo)
		standby.SQL("select pg_reload_conf()")
		awaitReceiver(t, standby, status)
		takeEvents(t)
	}

	// The hosts have no pghuge yet, so the package's own looks at them.
	connect("'host=/nowhere'", "")
	c.Play(rolling, "-e", "pghuge_executable=/nowhere/pghuge", "-e", "pghuge_package="+built(t, "*_amd64.deb")).
		WantExit(2).WantText("it is a standby, and is not streaming")
	rig.Equal(t, "what the servers logged", takeEvents(t), "")
	rig.Equal(t, "the primary's files", primary.Files(), files)
	rig.Equal(t, "the pool", rig.Pool(t), 0)

	connect(conninfo, "streaming")
	standby.SQL("select pg_wal_replay_pause()")
	config := rig.Read(t, primary.Config)
	c.Play(rolling, `--extra-vars={"pghuge_policy": {"restart": {"timeout": "1s"}}}`).WantExit(2).
		WantText("still has a restart pending, so the play stops here")
	rig.Equal(t, "what the servers logged", takeEvents(t), "")
	rig.Equal(t, "the primary's settings", rig.Read(t, primary.Config), config)

	// A restart that the policy forbids is pending on purpose.
	c.Play(rolling, `--extra-vars={"pghuge_policy": {"restart": {"mode": "never"}}}`).WantChanged(2)
	rig.Equal(t, "what the servers logged", takeEvents(t), "")
}

func TestRealHostsThatEachCarryAPrimaryAndAStandby(t *testing.T) {
	if !insideSandbox(t) {
		return
	}
	xPrimary, xStandby := startPair(t, "x", "{{ not a template }} $HOME")
	yPrimary, yStandby := startPair(t, "y", "standby")
	c := controllerOf(t, []*rig.Cluster{xPrimary, yStandby}, []*rig.Cluster{yPrimary, xStandby})

	c.Play(rolling, "-e", "pghuge_serial=2").WantChanged(4)
	rig.Equal(t, "what the servers logged", takeEvents(t),
		"stop:y-standby streams:y-standby stop:x-standby streams:x-standby "+
			"stop:x-primary streams:x-standby stop:y-primary streams:y-standby")
	for _, cluster := range []*rig.Cluster{xPrimary, xStandby, yPrimary, yStandby} {
		cluster.WantHuge(true)
	}
}

func TestARealPrimaryRaisesALimitOnlyOnceItsStandbyRunsWithEnough(t *testing.T) {
	if !insideSandbox(t) {
		return
	}
	primary, standby := startPair(t, "x", "standby")
	c := controllerOf(t, []*rig.Cluster{primary}, []*rig.Cluster{standby})
	// The primary's host does not see the standby's files, and keeps a journal of its own.
	apart := c.Dir + "/pghuge-apart"
	rig.Write(t, apart, fmt.Sprintf("#!/bin/sh\nexec unshare --mount sh -c 'mount -t tmpfs apart %s && exec \"$@\"' sh %s/usr/bin/pghuge "+
		"--state-dir /var/lib/pghuge-apart \"$@\"\n", standby.DataDir, unpack(t, "*_amd64.deb")))
	rig.Must(t, os.Chmod(apart, 0o755))
	rig.Write(t, c.Dir+"/host_vars/db0.yml", "pghuge_executable: "+apart)

	primary.Set("max_connections = 120")
	standby.Set("max_connections = 110")
	c.Play(rolling).WantExit(2).WantText("still has a restart pending, so the play stops here").WantText("--accept max_connections")
	rig.Equal(t, "what the servers logged", takeEvents(t), "stop:x-standby streams:x-standby")

	primary.Set("max_connections = 110")
	c.Play(rolling).WantExit(0)
	rig.Equal(t, "what the servers logged", takeEvents(t), "stop:x-primary streams:x-standby")
	rig.Equal(t, "the primary's limit", primary.SQL("show max_connections"), "110")
	primary.WantHuge(true)
}
