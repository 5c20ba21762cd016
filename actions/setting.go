package actions

import (
	"context"
	"fmt"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/plan"
)

const kindSetting = "setting"

// Setting changes one line of a cluster's configuration, with the owner's rights.
// It holds digests of the file and not its content, which may include passwords.
type Setting struct {
	Instance cluster.Instance `json:"instance"`
	Path     string           `json:"path"`
	Edit     pgconf.Edit      `json:"edit"`
	// Revert takes Edit back instead of making it.
	Revert bool   `json:"revert,omitempty"`
	Before string `json:"before"`
	After  string `json:"after"`
	Diff   string `json:"diff"`
	// Shows, if set, is what the binary must say the setting is afterwards.
	Shows string `json:"shows,omitempty"`
}

// NewSetting plans an edit of content, the file at path, and returns the edited content too.
func NewSetting(i cluster.Instance, path string, content []byte, name, value, shows string) (*Setting, []byte, error) {
	after, edit, err := pgconf.Set(content, name, value)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot edit %s: %w", path, err)
	}
	s := &Setting{Instance: i, Path: path, Edit: edit, Shows: shows}
	return s.between(content, after), after, nil
}

// Reversal plans the step that takes s back from content. It is nil if our line is no longer there.
func (s *Setting) Reversal(i cluster.Instance, content []byte) (*Setting, []byte) {
	after, changed := pgconf.Revert(content, s.Edit)
	if !changed {
		return nil, content
	}
	reversal := &Setting{Instance: i, Path: s.Path, Edit: s.Edit, Revert: true}
	return reversal.between(content, after), after
}

func (s *Setting) between(before, after []byte) *Setting {
	s.Before = plan.Digest(before)
	s.After = plan.Digest(after)
	s.Diff = diff(before, after)
	return s
}

// Describe implements Step.
func (s *Setting) Describe() plan.Description {
	intent := fmt.Sprintf("%#v", []any{s.Edit.Name, s.Edit.Value, s.Edit.Before, s.Revert})
	return plan.Description{Kind: kindSetting, Target: s.Path, Summary: "edit " + s.Path, Diff: s.Diff, Intent: intent}
}

// Run implements Step.
func (s *Setting) Run(ctx context.Context, env *Env) error {
	files := env.Root.As(&s.Instance.Owner)
	err := env.rewrite(files, files, s.Path, s.Before, s.After, func(content []byte) (edited []byte) {
		if s.Revert {
			edited, _ = pgconf.Revert(content, s.Edit)
		} else {
			edited, _, _ = pgconf.Set(content, s.Edit.Name, s.Edit.Value)
		}
		return edited
	})
	if err != nil || s.Shows == "" {
		return err
	}
	shown, err := probe.Show(ctx, env.Host, s.Instance, s.Edit.Name)
	if err != nil {
		return fmt.Errorf("postgres rejects %s after the edit: %w", s.Path, err)
	}
	if shown != s.Shows {
		return fmt.Errorf("the edit of %s did not take: postgres says that %s is %q", s.Path, s.Edit.Name, shown)
	}
	return nil
}
