package bootloader

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// toolTimeout allows for os-prober and for building an initramfs under emulation.
const toolTimeout = 20 * time.Minute

// Change is one planned change of the boot configuration. Its JSON holds whole
// command lines, which may hold secrets: show Summary and Diff instead.
type Change struct {
	Loader          Loader     `json:"loader"`
	Edits           []edit     `json:"edits,omitempty"`
	RemoveDropInDir bool       `json:"remove_drop_in_dir,omitempty"`
	Regenerate      [][]string `json:"regenerate,omitempty"`
	// The default entry's huge page arguments, where the edits do not show them.
	EntryBefore string `json:"entry_before,omitempty"`
	EntryAfter  string `json:"entry_after,omitempty"`
	// What the result is checked against.
	Ours        Counts        `json:"ours,omitempty"`
	Origin      Origin        `json:"origin"`
	ArchDefault size.PageSize `json:"arch_default_bytes"`
}

// edit changes one file, or one variable in it. Content is nil where there is no file.
type edit struct {
	Path     string `json:"path"`
	Variable string `json:"variable,omitempty"`
	Before   []byte `json:"before"`
	After    []byte `json:"after"`
	// Command, if set, makes the edit for us.
	Command []string `json:"command,omitempty"`
}

func present(text string) []byte { return append([]byte{}, text...) }

func same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// Run makes the edits that are not made yet, regenerates the entries and reads
// them back. If a file has changed since the plan, it writes nothing.
func (c Change) Run(ctx context.Context, root safefile.Root, run command.Runner) error {
	var pending []edit
	for _, e := range c.Edits {
		switch now, err := e.read(root); {
		case err != nil:
			return fmt.Errorf("cannot change kernel arguments: %w", err)
		case same(now, e.Before):
			pending = append(pending, e)
		case !same(now, e.After):
			return fmt.Errorf("cannot change kernel arguments: %s has changed since the plan. Plan again", e.Path)
		}
	}
	for _, e := range pending {
		if err := e.write(ctx, root, run); err != nil {
			return fmt.Errorf("cannot change kernel arguments: %w", err)
		}
	}
	if c.RemoveDropInDir && stateOfDropInDir(root) == dirOnlyOurs {
		root.Tidy(dropInPath)
		if err := root.Remove(dropInDir); err != nil {
			return fmt.Errorf("cannot remove %s: %w", dropInDir, err)
		}
	}
	for _, args := range c.Regenerate {
		if err := runTool(ctx, run, args); err != nil {
			return fmt.Errorf("cannot regenerate the boot entries: %w. Make `%s` work before the next reboot", err,
				shown(args))
		}
	}
	if problem := c.verify(Read(ctx, root, run, c.ArchDefault)); problem != "" {
		return fmt.Errorf("cannot confirm the kernel arguments: %s. Look for what else sets them in the boot loader's configuration", problem)
	}
	return nil
}

func (c Change) verify(now Config) (problem string) {
	if now.Loader == Unknown {
		return now.Why
	}
	if problem := now.wrongEntry(c.Ours, c.Origin); problem != "" {
		return problem
	}
	again, err := now.change(c.Ours, c.Origin)
	if err != nil {
		return err.Error()
	}
	if again != nil && len(again.Edits) > 0 {
		return again.Edits[0].Path + " is not as planned"
	}
	return ""
}

func (e edit) read(root safefile.Root) ([]byte, error) {
	data, err := readIfPresent(root, e.Path)
	if e.Variable != "" {
		data = present(parseGrubEnv(string(data))[e.Variable])
	}
	return data, err
}

func (e edit) write(ctx context.Context, root safefile.Root, run command.Runner) error {
	switch {
	case e.Variable != "":
		return runTool(ctx, run, []string{editEnv, e.Path, "set", e.Variable + "=" + string(e.After)})
	case e.Command != nil:
		return runTool(ctx, run, e.Command)
	case e.After == nil:
		root.Tidy(e.Path)
		return root.Remove(e.Path)
	case e.Before != nil:
		return root.Replace(e.Path, e.After)
	}
	if err := root.MakeDir(filepath.Dir(e.Path), 0o755); err != nil {
		return err
	}
	return root.Put(e.Path, e.After, 0o644)
}

func runTool(ctx context.Context, run command.Runner, args []string) error {
	result, err := run.Run(ctx, command.Spec{Args: args, Timeout: toolTimeout})
	return result.Explain(err)
}
