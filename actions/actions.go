// Package actions has the kinds of step that change a host, one to a file.
package actions

import (
	"context"
	"fmt"
	"os"

	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
)

// Step is one change to a host, as data. Each is a Change or a Service.
type Step = plan.Step

// Change is a step that needs nothing but the Env.
type Change interface {
	Step
	// Run compares first. It skips what is already so, and fails with plan.ErrDrift
	// on anything but the state that the step was planned from.
	Run(ctx context.Context, env *Env) error
}

// Env is what steps act on. It is built once for a command.
type Env struct {
	machine.Host
	Locks *plan.Locks
	// Waiting is told, again and again, what a slow step is waiting for.
	Waiting func(what string)

	// replaced has the files that are kept open for an undo, by path.
	replaced map[string]*os.File
}

// replace writes over a file, and keeps the old one open. Its blocks thus stay
// ours until we write that file again, so that an undo has room on a full disk.
func (env *Env) replace(files safefile.Root, path string, content []byte) error {
	if old, ok := env.replaced[path]; ok {
		_ = old.Close()
		delete(env.replaced, path)
	} else if old, err := files.Open(path); err == nil {
		if env.replaced == nil {
			env.replaced = map[string]*os.File{}
		}
		env.replaced[path] = old
	}
	return files.Replace(path, content)
}

// rewrite takes a file from one digest to another by an edit, which a step holds in place of the content.
func (env *Env) rewrite(reader, writer safefile.Root, path, before, after string, edit func([]byte) []byte) error {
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
	return env.replace(writer, path, content)
}

// Close lets go of the files that were kept for an undo.
func (env *Env) Close() {
	for _, old := range env.replaced {
		_ = old.Close()
	}
}
