package cluster

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/shell"
)

// AsOwner makes one command, which root types, run with the rights of the cluster's owner.
func (i Instance) AsOwner(command string) string { return shell.AsUser(i.Owner.Name, command) }

// PgCtlCommand is what root would type to run pg_ctl as the owner. It has -l, or the new server would write to the operator's terminal.
func (c *Cluster) PgCtlCommand(verb string) string {
	return c.AsOwner(fmt.Sprintf("%s %s -D %s -l %s", shell.Word(c.Path("pg_ctl")),
		verb, shell.Word(cmp.Or(c.Home, c.DataDir)), shell.Word(cmp.Or(c.LogFile, "/dev/null"))))
}

// StopCommand is what root would type to stop a server behind its launcher's back.
func StopCommand(c *Cluster) string {
	return c.AsOwner(shell.Word(c.Path("pg_ctl")) + " stop -D " + shell.Word(c.DataDir))
}

// RootsFileError is why the owner cannot replace a file whose whole path only root controls.
type RootsFileError struct{ Err error }

func (e RootsFileError) Error() string { return e.Err.Error() }

func (e RootsFileError) Unwrap() error { return e.Err }

// DebianCommand is what root would type to run pg_ctlcluster.
func (i Instance) DebianCommand(verb string) string {
	version, name, _ := strings.Cut(i.Debian, "/")
	return fmt.Sprintf("pg_ctlcluster %s %s %s", shell.Word(version), shell.Word(name), verb)
}
