// Package actions has the kinds of step that change a host, one to a file.
package actions

import (
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
)

// Step is a change to a Host.
type Step = plan.Step[*Host]

// Host is what steps act on.
type Host struct {
	postgres.Host
	Locks *plan.Locks
	Log   hclog.Logger
	// Waiting is told, again and again, what a slow step is waiting for.
	Waiting func(what string)
	Restarts
	// Findings is what the steps have come across.
	Findings finding.List
	// SaveDebts puts all that is open in the journal.
	SaveDebts func([]Debt) error

	outages map[string]*outage
	// unpaid is the pauses that could not be lifted.
	unpaid []Debt
	// watchdogs are those that are to outlive this process. Each would wake if its function were collected.
	watchdogs []func()
	rewarms   []*rewarm
	costs     []*plan.Restart
	returned  []returned
	replaced  map[string]*os.File
}

// replace writes over a file, and keeps the old one open. Its blocks thus stay
// ours until we write that file again, so that an undo has room on a full disk.
func (h *Host) replace(files safefile.Root, path string, content []byte) error {
	if old, ok := h.replaced[path]; ok {
		_ = old.Close()
		delete(h.replaced, path)
	} else if old, err := files.Open(path); err == nil {
		if h.replaced == nil {
			h.replaced = map[string]*os.File{}
		}
		h.replaced[path] = old
	}
	return files.Replace(path, content)
}

// rewrite takes a file from one digest to another by an edit, which a step holds in place of the content.
func (h *Host) rewrite(reader, writer safefile.Root, path, before, after string, edit func([]byte) []byte) error {
	content, err := reader.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot edit %s with its cluster's rights: %w", path, err)
	}
	now := plan.Digest(content)
	if now == after {
		return nil
	}
	if content = edit(content); now != before || plan.Digest(content) != after {
		return fmt.Errorf("cannot edit %s: %w", path, plan.ErrDrift)
	}
	return h.replace(writer, path, content)
}

// Close lets go of the files that were kept for an undo.
func (h *Host) Close() {
	for _, old := range h.replaced {
		_ = old.Close()
	}
}
