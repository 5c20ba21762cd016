package actions

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	patronilauncher "github.com/pghuge/pghuge/internal/launcher/patroni"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
)

const kindMember = "patroni-setting"

// MemberSetting changes one parameter in a Patroni member's local YAML, and has Patroni take it up.
// Like Setting, it holds digests of the file and not its content.
type MemberSetting struct {
	Instance cluster.Instance `json:"instance"`
	Path     string           `json:"path"`
	// AsRoot is for a file that only root can write, and that root's own unit names.
	AsRoot bool         `json:"as_root,omitempty"`
	Edit   patroni.Edit `json:"edit"`
	Revert bool         `json:"revert,omitempty"`
	// Before and After are equal if only the reload is left to do.
	Before string `json:"before"`
	After  string `json:"after"`
	// Reload is false for a member that is stopped. Written is then what Patroni must write for the parameter,
	// or "" for nothing.
	Reload  bool          `json:"reload"`
	Written string        `json:"written"`
	Timeout time.Duration `json:"timeout_ns"`
}

// Describe implements Step.
func (s *MemberSetting) Describe() plan.Description {
	d := plan.Description{Kind: kindMember, Target: s.Path, Summary: "reload the Patroni of " + s.Instance.Name}
	d.Intent = fmt.Sprintf("%#v", []any{s.Edit.Name, s.Edit.Value, s.Edit.Removed, s.Revert, s.AsRoot})
	if s.Before == s.After {
		d.Effect.Method = plan.Reload
		return d
	}
	d.Summary = "edit " + s.Path
	d.Effect.Method = plan.Edit
	if s.Reload {
		d.Effect.Method = plan.EditReload
		d.Summary += " and reload Patroni"
	}
	from := s.Edit.Removed
	to := strconv.Quote(s.Edit.Value)
	if s.Revert {
		from, to = to, from
	}
	var lines strings.Builder
	for i, value := range []string{from, to} {
		if value != "" {
			fmt.Fprintf(&lines, "%c%s: %s\n", "-+"[i], s.Edit.Name, value)
		}
	}
	d.Diff = "@@ postgresql.parameters @@\n" + lines.String()
	return d
}

// Files is the tree with the rights that the file is written with.
func (s *MemberSetting) Files(env *Env) safefile.Root {
	if s.AsRoot && env.Root.Trusted(s.Path) == nil {
		return env.Root
	}
	return env.Root.As(&s.Instance.Owner)
}

// Run implements Step.
func (s *MemberSetting) Run(ctx context.Context, env *Env) error {
	err := env.rewrite(env.Root.As(&s.Instance.Owner), s.Files(env), s.Path, s.Before, s.After,
		func(content []byte) (edited []byte) {
			if s.Revert {
				edited, _ = patroni.Revert(content, s.Edit)
			} else {
				edited, _, _ = patroni.Set(content, s.Edit.Name, s.Edit.Value)
			}
			return edited
		})
	if err != nil || !s.Reload {
		return err
	}
	// An interruption must not leave a reload under way that an undo knows nothing of.
	member := control.Control{
		Host: env.Host, Instance: s.Instance, Driver: patronilauncher.Launcher{}, Timeout: s.Timeout, Waiting: env.Waiting,
	}
	return patronilauncher.Reload(context.WithoutCancel(ctx), member, s.Edit.Name, s.Written)
}
