// Package archiving looks at a server's archiver, and pauses it.
package archiving

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// State is a server's archiver at one moment. The zero value is a server without one.
type State struct {
	PID int
	// Working says that the archiver is in the middle of a file.
	Working bool
	// Ready lists the WAL files that wait for it, oldest first.
	Ready []string
	// ReadyErr says why they cannot be listed.
	ReadyErr error
	// program is the name of the process that its command waits for, and programPID that process.
	program    string
	programPID int
}

// Read looks at the archiver of a server, which may be nil.
func Read(h machine.Host, i cluster.Instance, server *cluster.Server) State {
	if server == nil {
		return State{}
	}
	return ReadAmong(h, i, postmaster.Children(h, server.PID))
}

// ReadAmong is Read for a server whose processes are listed already.
func ReadAmong(h machine.Host, i cluster.Instance, children []postmaster.Child) State {
	at := slices.IndexFunc(children, postmaster.Child.IsArchiver)
	if at < 0 {
		return State{}
	}
	a := State{PID: children[at].PID}
	a.Ready, a.ReadyErr = ReadyWAL(h, i)
	for below := proc.Of(h.Root, a.PID).Children(); len(below) > 0; below = proc.Of(h.Root, a.programPID).Children() {
		a.programPID = below[0]
	}
	a.program = proc.Of(h.Root, a.programPID).Name()
	// An archive library runs no child, and with update_process_title off there is only the child.
	a.Working = a.programPID != 0 || strings.Contains(children[at].Title, " archiving ")
	return a
}

const archiveStatusDir = "pg_wal/archive_status"

// ReadyWAL lists the WAL files that have yet to be archived, oldest first.
func ReadyWAL(h machine.Host, i cluster.Instance) (ready []string, err error) {
	names, err := h.Files(i).ListFiles(filepath.Join(i.DataDir, archiveStatusDir))
	for _, name := range names {
		if file, waits := strings.CutSuffix(name, ".ready"); waits {
			ready = append(ready, file)
		}
	}
	return ready, err
}

// Waited is how long the oldest file has waited for the archiver, or 0.
func (a State) Waited(h machine.Host, i cluster.Instance) time.Duration {
	if len(a.Ready) == 0 {
		return 0
	}
	info, err := h.Files(i).Stat(filepath.Join(i.DataDir, archiveStatusDir, a.Ready[0]+".ready"))
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}

// Describe names what archives and what it is at. A command can hold a secret, so its place stands for its text.
func (a State) Describe(c *cluster.Cluster) string {
	name := "archive_command"
	if c.Config.Value("archive_library", "") != "" {
		name = "archive_library"
	}
	if line, set := c.Config.Lookup(name); set {
		name += " (" + c.Where(line) + ")"
	}
	file := "its WAL file"
	if len(a.Ready) > 0 {
		file = a.Ready[0]
	}
	switch {
	case a.ReadyErr != nil:
		return fmt.Sprintf("the files that wait for %s cannot be listed: %v", name, a.ReadyErr)
	case a.program != "":
		return fmt.Sprintf("%s has not finished %s, and runs %s (pid %d)", name, file, a.program, a.programPID)
	case a.Working:
		return fmt.Sprintf("%s has not finished %s", name, file)
	}
	return fmt.Sprintf("%s has not archived %s: see the server's log", name, file)
}

// ContinuesAfterRestart reports whether the next server will put the files that this one leaves into the same archive.
func ContinuesAfterRestart(ctx context.Context, h machine.Host, i cluster.Instance, how cluster.RestartMethod) bool {
	c := postmaster.Snapshot(h, i)
	mode := c.Config.Enum("archive_mode", "off")
	asStandby := how == cluster.Switchover || c.Replication.Standby
	archives := mode == "always" || mode != "off" && !asStandby
	if c.Server == nil || !archives {
		return false
	}
	command := c.Config.Value("archive_command", "")
	library := c.Config.Value("archive_library", "")
	rows, err := h.Login(ctx, i, c.Server).Query(ctx,
		"select current_setting('archive_command'), current_setting('archive_library', true)")
	if err != nil || len(rows) != 1 {
		return command+library != ""
	}
	return slices.Equal(rows[0], []string{command, library})
}

// SwitchWAL has a primary finish its current WAL file, as its shutdown would.
func SwitchWAL(ctx context.Context, h machine.Host, i cluster.Instance) error {
	server := postmaster.Find(h, i)
	if server == nil {
		return nil
	}
	_, err := h.Login(ctx, i, server).Query(ctx, "select pg_switch_wal() where not pg_is_in_recovery()")
	return err
}

// Pause lets the archiver finish the file that it is at, and begin no other for a minute. That is what it does
// on SIGTERM, while the server goes on serving. A shutdown then has nothing to wait for.
func Pause(ctx context.Context, h machine.Host, i cluster.Instance, server *cluster.Server) error {
	return signalArchiver(ctx, h, i, server, "TERM")
}

// Resume ends a Pause. On SIGUSR2 a paused archiver exits after its file, and the postmaster starts another.
func Resume(ctx context.Context, h machine.Host, i cluster.Instance, server *cluster.Server) error {
	return signalArchiver(ctx, h, i, server, "USR2")
}

func signalArchiver(ctx context.Context, h machine.Host, i cluster.Instance, server *cluster.Server, signal string) error {
	archiver := func() int {
		children := postmaster.Children(h, server.PID)
		if at := slices.IndexFunc(children, postmaster.Child.IsArchiver); at >= 0 {
			return children[at].PID
		}
		return 0
	}
	pid := archiver()
	if pid == 0 {
		return nil
	}
	if err := postmaster.Signal(ctx, h, i, signal, pid); err != nil && archiver() == pid {
		return err
	}
	return nil
}
