package host

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// watchCommandLines fails the test if a command line shows the secret before the returned function is called.
// It leaves out the shell to which a server itself hands one of its commands.
func watchCommandLines(t *testing.T) (end func()) {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, path := range paths {
				line, _ := os.ReadFile(path)
				if bytes.Contains(line, []byte(rig.Secret)) && !bytes.HasPrefix(line, []byte("sh\x00-c\x00")) {
					t.Errorf("a command line shows the secret: %q", line)
					return
				}
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	end = sync.OnceFunc(func() {
		close(done)
		watcher.Wait()
	})
	t.Cleanup(end)
	return end
}

// wantNoSecretShown runs the commands that only show something, in both their formats.
func wantNoSecretShown(t *testing.T) {
	t.Helper()
	for _, command := range []string{"check", "plan", "status", "history", "history 1"} {
		args := append(strings.Fields(command), "--log-level=trace")
		wantNoSecret(t, rig.Pghuge(t, args...))
		if _, stdout, stderr := rig.Text(t, args...); strings.Contains(stdout+stderr, rig.Secret) {
			t.Fatalf("%s shows the secret:\n%s\n%s", command, stdout, stderr)
		}
	}
}

func TestTheLastResortKeepsFreeFormValuesOffTheCommandLine(t *testing.T) {
	// It notes what it was called with, in the data directory.
	const restore = `STORAGE_ACCESS=` + rig.Secret + `; echo "$STORAGE_ACCESS" '%f' 100%% >asked; exit 1`
	for _, file := range []string{"pending.conf", "postgresql.auto.conf"} {
		t.Run(file, func(t *testing.T) {
			rig.Real(t)
			c := rig.NewCluster(t, "restore_command = '"+strings.ReplaceAll(restore, "'", "''")+"'",
				"shared_preload_libraries = basebackup_to_shell", "basebackup_to_shell.command = '"+rig.Secret+"'",
				"include_if_exists 'pending.conf'", "include_if_exists 'other.conf'")
			c.Write("standby.signal", "")
			c.Start()
			c.Write(file, "restore_command = 'exit 127'\n")
			c.Write("other.conf", "basebackup_to_shell.command = 'cat'\n")
			files := c.Files()
			endWatch := watchCommandLines(t)

			wantNoSecret(t, apply(t, "--log-level=trace", "--accept=restore_command").Want(4, "needs_attention").WantError("last-resort"))
			rig.Equal(t, "the files", c.Files(), files)
			rig.Equal(t, "the secret in postmaster.opts",
				strings.Contains(rig.Read(t, c.DataDir+"/postmaster.opts"), rig.Secret), false)
			rig.Equal(t, "what others may read", rig.Sh(t, "find /run/pghuge-last-resort -type f -perm /077"), "")
			c.SQL("select pg_reload_conf()")
			rig.Equal(t, "the extension's setting", c.SQL("show basebackup_to_shell.command"), rig.Secret)
			rig.Must(t, os.Remove(c.DataDir+"/asked"))
			rig.Await(t, "the earlier restore_command runs again", func() bool {
				c.SQL("select pg_reload_conf()") // which wakes the startup process
				asked, _ := os.ReadFile(c.DataDir + "/asked")
				return strings.HasPrefix(string(asked), rig.Secret+" 0000000") && strings.HasSuffix(string(asked), " 100%\n")
			})
			wantCheck(t, 2).WantFinding("blocker", "start-would-fail", "restore_command", file+":1")
			wantNoSecretShown(t)
			endWatch()

			c.Write(file, "")
			c.Write("other.conf", "")
			wantCheck(t, 1).WantFinding("warning", "last-resort")
			apply(t).Want(0, "applied")
			rig.Equal(t, "what is left of the values", rig.Sh(t, "ls /run/pghuge-last-resort"), "")
			rollback(t, "--all").Want(0, "applied")
		})
	}
}

// loggingPrograms is a --bindir whose postgres notes its arguments, so that no short run is missed.
func loggingPrograms(t *testing.T, c *rig.Cluster) (dir, log string) {
	dir = "/var/lib/postgresql/logging"
	log = dir + "/arguments"
	rig.Write(t, dir+"/postgres", fmt.Sprintf("#!/bin/sh\necho \"$*\" >>%s\nexec %s/postgres \"$@\"\n", log, c.BinDir))
	rig.Sh(t, `cd "$1"; ln -s "$2"/{pg_ctl,psql,pg_controldata} .; chmod 755 postgres; chown postgres .`, dir, c.BinDir)
	return dir, log
}

func TestAFreeFormOptionReachesNoProbeAndNoMessage(t *testing.T) {
	rig.Real(t)
	option := "-c 'archive_command=STORAGE_ACCESS=" + rig.Secret + " true'"
	c := rig.NewCluster(t, "archive_mode = on")
	binDir, log := loggingPrograms(t, c)

	t.Log("a server that an earlier release has started as a last resort")
	c.Start("-c pghuge.last_resort=on " + option)
	wantNoSecret(t, plan(t, "--bindir", binDir).WantRefusal("start-would-fail", "archive_command on its command line"))
	wantNoSecretShown(t)

	t.Log("a stopped server with that option of its own")
	c.Stop("fast")
	c.Start(option)
	c.Stop("fast")
	wantNoSecret(t, apply(t, "--pgdata", c.DataDir, "--bindir", binDir).Want(0, "applied"))
	arguments := rig.Read(t, log)
	rig.Equal(t, "having seen a probe", strings.Contains(arguments, "-C huge_pages"), true)
	rig.Equal(t, "the secret in "+arguments, strings.Contains(arguments, rig.Secret), false)
}

func TestAServersComplaintNamesTheSettingInPlaceOfItsValue(t *testing.T) {
	c := running(t)
	// The server quotes a value that it rejects, and this setting's name says nothing of secrets.
	c.Write("more.conf", "backtrace_functions = 'key/"+rig.Secret+"'\n")
	c.Set("include 'more.conf'")
	plan(t).Want(1, "refused").WantFinding("blocker", "sizing-failed", "backtrace_functions in "+c.DataDir+"/more.conf:1")
	wantNoSecretShown(t)
}

func TestAPrintedEditLendsRootsRightsToNoLinkOfTheOwners(t *testing.T) {
	rig.Real(t)
	const rootsFile = "/etc/pghuge/memory.conf"
	c, tooMuch := rig.NewCluster(t), fmt.Sprintf("shared_buffers = %dMB\n", 2*onePercent(t))
	rig.Write(t, rootsFile, tooMuch)
	rig.Sh(t, `chmod 755 "$(dirname "$1")"; chmod 644 "$1"; runuser -u postgres -- ln -s "$1" "$2/link.conf"`,
		rootsFile, c.DataDir)
	c.Set("include 'link.conf'")

	fix := apply(t, "--pgdata", c.DataDir).Fix("memory-share")
	fix.Says("in " + c.DataDir + "/link.conf:1, then")
	for _, command := range fix.Commands() {
		t.Log(typeAtTerminal(t, rig.WithSudo(command))) // the owner may not write there
	}
	rig.Equal(t, "root's file", rig.Read(t, rootsFile), tooMuch)

	t.Log("by a path that only root controls, root may edit it")
	c.Stop("fast")
	c.Set("include '" + rootsFile + "'")
	paste(t, apply(t, "--pgdata", c.DataDir).Fix("memory-share"))
	wantWell(t, c)
	c.WantHuge(true)
}

func TestTheStepsForAnOwnersSupervisorRunAsTheOwner(t *testing.T) {
	rig.Real(t)
	c, service := rig.NewCluster(t), "/var/lib/postgresql/service"
	runit := rig.Tools() + "/runit/bin"
	rig.Write(t, service+"/run", fmt.Sprintf("#!/bin/sh\nexec %s/postgres -D %s\n", c.BinDir, c.DataDir))
	rig.Sh(t, `chmod 755 "$1/run"; chown -R postgres: "$1"`, service)
	supervisor := exec.Command(runit+"/chpst", "-u", "postgres", needs(t, runit+"/runsv"), service)
	awaitRestart(t, c, func() { daemon(t, supervisor) })

	step := apply(t, "--detailed-exitcode").Want(3, "applied").PrintedSteps(c.DataDir)[0]
	rig.Equal(t, "the step", step, "runuser -u postgres -- sv interrupt "+service)
	awaitRestart(t, c, func() { rig.Sh(t, `PATH=$1:$PATH; `+rig.WithSudo(step), runit) })
	c.WantHuge(true)
}

func TestAValueThatOnlyTheCommandLineCouldGiveBackIsLeftOutAndNamed(t *testing.T) {
	rig.Real(t)
	c := rig.NewCluster(t, "restore_command = 'exit 1'", "shared_preload_libraries = basebackup_to_shell",
		"basebackup_to_shell.command = '"+rig.Secret+"'")
	c.Write("standby.signal", "")
	c.Start()
	c.Write("postgresql.auto.conf", "restore_command = 'exit 127'\nbasebackup_to_shell.command = 'cat'\n")
	defer watchCommandLines(t)()
	wantNoSecret(t, apply(t, "--accept=restore_command").Want(4, "needs_attention").
		WantFinding("warning", "last-resort", "could not be given its earlier basebackup_to_shell.command"))
	rig.Equal(t, "the setting", c.SQL("show basebackup_to_shell.command"), "cat")
}
