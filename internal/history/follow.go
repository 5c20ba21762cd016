package history

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/policies/state"
)

// move is a managed cluster that was elsewhere at the time of a run.
type move struct {
	from cluster.Former
	to   state.Managed
}

// movesSince goes by the latest of a cluster's places that the run's own state has. Its first run has none.
func (h *History) movesSince(run *Run) (moves []move) {
	had := func(dataDir string) bool { _, has := run.Before.State.Managed(dataDir); return has }
	for _, m := range h.State.Clusters {
		for former := m.Identity.Formerly; former != nil && !had(m.DataDir); former = former.Earlier {
			if former.Earlier == nil || had(former.DataDir) {
				moves = append(moves, move{*former, m})
				break
			}
		}
	}
	return moves
}

// before is the host ahead of a run, with each cluster in its place of today.
func (h *History) before(run *Run) state.Snapshot {
	s := run.Before
	s.State.Clusters = slices.Clone(s.State.Clusters)
	s.Huge = maps.Clone(s.Huge)
	for _, m := range h.movesSince(run) {
		for i, then := range s.State.Clusters {
			if then.DataDir == m.from.DataDir {
				s.State.Clusters[i].Known = m.to.Known
				s.State.Clusters[i].Identity = m.to.Identity
			}
		}
		if pageSize, was := s.Huge[m.from.DataDir]; was {
			s.Huge[m.to.DataDir] = pageSize
		}
	}
	return s
}

// followed is the steps of a run, on the clusters' files of today. An upgrade has left an edit in both clusters.
func (h *History) followed(run *Run) (steps []actions.Past) {
	moves := h.movesSince(run)
	originals := Steps(run)
	if len(moves) == 0 {
		return originals
	}
	for i, past := range Steps(run) {
		for _, m := range moves {
			if !actions.Touch(originals[i:i+1], m.from.DataDir) {
				continue
			}
			m.follow(past.Step)
			if m.from.Copied {
				steps = append(steps, originals[i])
			}
		}
		steps = append(steps, past)
	}
	return steps
}

func (m move) follow(step actions.Step) {
	switch step := step.(type) {
	case *actions.MemberSetting:
		step.Instance.DataDir = m.to.DataDir
	case *actions.Service:
		step.Instance.DataDir = m.to.DataDir
	case *actions.Setting:
		step.Instance.DataDir = m.to.DataDir
		if step.Path == m.from.ConfigFile {
			step.Path = m.to.ConfigFile
		} else if rest, ok := strings.CutPrefix(step.Path, m.from.DataDir+"/"); ok {
			step.Path = filepath.Join(m.to.DataDir, rest)
		} else if rest, ok := strings.CutPrefix(step.Path, filepath.Dir(m.from.ConfigFile)+"/"); ok {
			step.Path = filepath.Join(filepath.Dir(m.to.ConfigFile), rest)
		}
	}
}
