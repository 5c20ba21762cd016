package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

const (
	twoMB = testhost.TwoMB
	oneGB = testhost.OneGB
)

// model is a host for table tests: 64 GiB, empty pools, and one server on small pages that needs 2,100 huge ones.
type model struct {
	Facts
	Request
	main *cluster.Cluster
}

func newModel() *model {
	m := &model{Request: Request{Options: config.Options{Policy: config.Default()}}}
	m.Options.Policy.OnDemand = config.OnDemand{Size: new(size.Bytes(0))} // on_demand_test.go is about that
	m.Kernel = testhost.Kernel()
	m.Boot = bootloader.Config{Loader: bootloader.Unknown, Why: "no loader"}
	m.Files = map[string]File{}
	m.main = m.addCluster("main", 2100)
	return m
}

func (m *model) addCluster(name string, pages size.Pages) *cluster.Cluster {
	c := testhost.NewCluster(name, pages)
	m.Clusters = append(m.Clusters, c)
	return c
}

func (m *model) setPool(pages, held size.Pages) { testhost.SetPool(m.Kernel, pages, held) }

// settle puts the main cluster on the given number of pages, as an earlier apply would have.
func (m *model) settle(pages size.Pages) {
	m.State = testhost.Settle(m.Kernel, m.main, m.Options, pages)
}

// outline is the steps in short: pool counts, persisted counts, settings and verbs.
func outline(d Decision) string {
	var words []string
	for _, step := range d.Steps {
		switch step := step.(type) {
		case *actions.Pool:
			words = append(words, strings.TrimSuffix(fmt.Sprintf("%s:%d%v", step.Size, step.After, step.Nodes), "map[]"))
		case *actions.File:
			word := "file"
			if counts := kernel.ParseAssignments(string(step.After), ""); len(counts) > 0 {
				word = fmt.Sprint("sysctl:", counts[0].Pages)
			}
			words = append(words, word)
		case *actions.Setting:
			words = append(words, step.Edit.Name+"="+step.Edit.Value)
		default:
			words = append(words, step.Describe().Kind)
		}
	}
	return strings.Join(words, " ")
}

// wantDecision checks the steps, or the blocker, and a finding written as "id: part of its text".
func wantDecision(t *testing.T, d Decision, steps, wanted string) {
	t.Helper()
	if got := outline(d); d.Blocked() != (steps == "refused") || !d.Blocked() && got != steps {
		t.Errorf("the steps are %q with blockers %v, want %q", got, d.Blockers(), steps)
	}
	id, part, _ := strings.Cut(wanted, ": ")
	for _, f := range d.Findings {
		if string(f.ID) == id && strings.Contains(f.Message+" "+f.Fix, part) &&
			(f.Severity == finding.Blocker) == (steps == "refused") {
			return
		}
	}
	if wanted != "" {
		t.Errorf("the findings are %v, want %q", d.Findings, wanted)
	}
}
