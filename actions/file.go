package actions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
)

const kindFile = "file"

// Content is what a file holds. Nil is no file, and differs from an empty one.
type Content []byte

// Same reports whether two contents are equal, as to existence too.
func (c Content) Same(other Content) bool {
	return (c == nil) == (other == nil) && bytes.Equal(c, other)
}

// ReadContent reads one of the system's files.
func ReadContent(root safefile.Root, path string) (Content, error) {
	data, err := root.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return append(Content{}, data...), err
}

// File creates, edits or removes one of the system's files, as root.
type File struct {
	Path   string  `json:"path"`
	Before Content `json:"before"`
	After  Content `json:"after"`
	// OwnDir says that the directory was made for this file, and goes with it if it is empty.
	OwnDir bool `json:"own_dir,omitempty"`
	// Unit says that systemd reads the file.
	Unit bool `json:"unit,omitempty"`
}

// Describe implements Step.
func (f *File) Describe() plan.Description {
	method := plan.Edit
	if f.After == nil {
		method = plan.Remove
	} else if f.Before == nil {
		method = plan.Create
	}
	return plan.Description{
		Kind: kindFile, Target: f.Path, Summary: method + " " + f.Path, Diff: diff(f.Before, f.After),
		Effect: plan.Effect{Method: method},
	}
}

// Run implements Step.
func (f *File) Run(ctx context.Context, env *Env) error {
	env.Root.Tidy(f.Path)
	now, err := ReadContent(env.Root, f.Path)
	switch {
	case err != nil || now.Same(f.After):
	case !now.Same(f.Before):
		err = fmt.Errorf("cannot write %s: %w", f.Path, plan.ErrDrift)
	case f.After == nil:
		err = env.Root.Remove(f.Path)
	case now != nil:
		err = env.replace(env.Root, f.Path, f.After)
	default:
		err = f.create(env.Root)
	}
	if err != nil {
		return err
	}
	if f.OwnDir && f.After == nil {
		// It stays, rightly, if someone has put a file there.
		if err := env.Root.Remove(filepath.Dir(f.Path)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if f.Unit && env.Systemd != nil {
		return env.Systemd.Reload(ctx)
	}
	return nil
}

func (f *File) create(root safefile.Root) error {
	dir := filepath.Dir(f.Path)
	if err := root.MakeDir(dir, 0o755); err != nil {
		return err
	}
	if filepath.Base(dir) == "sysctl.d" {
		// SELinux labels what a unit makes after that unit, and systemd-sysctl silently skips what it may not read.
		return root.PutLike(f.Path, f.After, 0o644, "/etc/sysctl.d")
	}
	return root.Put(f.Path, f.After, 0o644)
}

// Revert returns what the file should hold, given what it holds today, to be rid of this step.
// If someone has edited it since, only the step's own lines are taken back.
func (f *File) Revert(today Content) Content {
	switch {
	case today.Same(f.After):
		return f.Before
	case today == nil || today.Same(f.Before):
		return today
	}
	before := slices.Collect(strings.Lines(string(f.Before)))
	after := slices.Collect(strings.Lines(string(f.After)))
	only := func(these, notThose []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(notThose, line) })
	}
	added := only(after, before)
	removed := only(before, after)
	reverted := Content{}
	for line := range strings.Lines(string(today)) {
		i := slices.IndexFunc(added, func(ours string) bool { return strings.TrimSpace(ours) == strings.TrimSpace(line) })
		switch {
		case i < 0:
			reverted = append(reverted, line...)
		case i < len(removed): // our edits replace lines one for one
			reverted = append(reverted, removed[i]...)
			if strings.HasSuffix(line, "\n") && !strings.HasSuffix(removed[i], "\n") {
				reverted = append(reverted, '\n')
			}
		}
	}
	return reverted
}
