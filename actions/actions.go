// Package actions has the kinds of step that change a host, one to a file.
package actions

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/hashicorp/go-hclog"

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

	ballast map[string]*os.File
}

// replace writes over a file, and keeps the old one open. Its blocks thus stay
// ours until we write that file again, so that an undo has room on a full disk.
func (h *Host) replace(files safefile.Root, path string, content []byte) error {
	if old, ok := h.ballast[path]; ok {
		_ = old.Close()
		delete(h.ballast, path)
	} else if old, err := files.Open(path); err == nil {
		if h.ballast == nil {
			h.ballast = map[string]*os.File{}
		}
		h.ballast[path] = old
	}
	return files.Replace(path, content)
}

// Close lets go of the files that were kept for an undo.
func (h *Host) Close() {
	for _, old := range h.ballast {
		_ = old.Close()
	}
}

// Past is a step from the journal.
type Past struct {
	Step
	Done bool
}

// Decode reads steps back from the journal.
func Decode(records []plan.Record) ([]Past, error) {
	var past []Past
	for _, record := range records {
		var step Step
		switch record.Kind {
		case kindPool:
			step = &Pool{}
		case kindFile:
			step = &File{}
		case kindSetting:
			step = &Setting{}
		case kindMember:
			step = &MemberSetting{}
		case kindBootArgs:
			step = &BootArgs{}
		case string(Stop), string(Start), string(Restart):
			step = &Service{}
		default:
			return nil, fmt.Errorf("the journal has a step of kind %q, from a newer pghuge: upgrade pghuge", record.Kind)
		}
		if err := json.Unmarshal(record.Data, step); err != nil {
			return nil, fmt.Errorf("the journal's record of %q is damaged: %w", record.Summary, err)
		}
		past = append(past, Past{step, record.Status == plan.Done})
	}
	return past, nil
}

// Instances lists the clusters that steps have edited, stopped or started.
func Instances(steps []Past) (instances []postgres.Instance) {
	for _, past := range steps {
		switch step := past.Step.(type) {
		case *Setting:
			instances = append(instances, step.Instance)
		case *MemberSetting:
			instances = append(instances, step.Instance)
		case *Service:
			instances = append(instances, step.Instance)
		}
	}
	return instances
}

// Touch reports whether the cluster in dataDir is one of those.
func Touch(steps []Past, dataDir string) bool {
	return slices.ContainsFunc(Instances(steps), func(i postgres.Instance) bool { return i.DataDir == dataDir })
}

// diff shows the changed lines and none around them: a neighbour may hold a password.
func diff(before, after []byte) string {
	from, to := lines(before), lines(after)
	text, err := udiff.ToUnified("", "", from, udiff.Lines(from, to), 0)
	if err != nil || text == "" {
		return ""
	}
	var out strings.Builder
	// The first two lines would name the file, which the step's summary does.
	for _, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n")[2:] {
		out.WriteString(postgres.Redact(line) + "\n")
	}
	return out.String()
}

// lines evens out line endings, so that a last line which only gains one does not show as changed.
func lines(content []byte) string {
	if len(content) == 0 {
		return ""
	}
	return strings.TrimSuffix(strings.ReplaceAll(strings.ToValidUTF8(string(content), "?"), "\r\n", "\n"), "\n") + "\n"
}
