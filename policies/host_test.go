package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

const (
	twoMB = size.PageSize(2 * size.MB)
	oneGB = size.PageSize(size.GB)
)

// model is a host for table tests: 64 GiB, empty pools, and one server on small pages that needs 2,100 huge ones.
type model struct {
	Facts
	Request
	main *postgres.Cluster
}

func newModel() *model {
	m := &model{Request: Request{Options: Options{Policy: Default()}}}
	m.Kernel = kernel.Facts{
		BootID: "first", DefaultSize: twoMB, Pools: []kernel.Pool{{Size: twoMB}, {Size: oneGB}},
		Memory: kernel.Memory{Total: 64 * size.GB, Available: 58 * size.GB},
	}
	m.Boot, m.Files = bootloader.Config{Loader: bootloader.Unknown, Why: "no loader"}, map[string]File{}
	m.main = m.addCluster("main", 2100)
	return m
}

func (m *model) addCluster(name string, pages size.Pages) *postgres.Cluster {
	bytes := twoMB.Times(pages) - 8192
	c := &postgres.Cluster{
		Instance: postgres.Instance{Name: name, DataDir: "/" + name, ConfigFile: "/" + name + "/postgresql.conf",
			Version: 17, Launcher: postgres.ByPgCtl, LogFile: "/log"},
		Server: &postgres.Server{PID: 1, Phase: "ready",
			Segment: postgres.Segment{Length: bytes, Resident: bytes, PageSize: 4096}},
		Need: postgres.Need{Bytes: bytes},
	}
	configure(c, "")
	m.Clusters = append(m.Clusters, c)
	return c
}

func configure(c *postgres.Cluster, content string) {
	c.Configure(pgconf.Load(inMemory{c.ConfigFile: []byte(content)}, c.ConfigFile, ""))
}

func (m *model) setPool(pages, held size.Pages) {
	m.Kernel.Pools[0].Counts = kernel.Counts{Total: pages, Free: pages - held}
}

// settle puts the main cluster on the given number of pages, as an earlier apply would have.
func (m *model) settle(pages size.Pages) {
	configure(m.main, "huge_pages = on\n")
	m.main.Server.Huge, m.main.Server.Segment = true, postgres.Segment{Length: twoMB.Times(pages), PageSize: twoMB}
	m.setPool(pages, pages)
	options := m.Options
	m.State = State{
		Options: &options, Pools: map[size.PageSize]FirstPool{twoMB: {}},
		Clusters: []Managed{{Known: m.main.Known(), PageSize: twoMB, Need: twoMB.Times(pages)}},
	}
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
func wantDecision(t *testing.T, d Decision, steps, finding string) {
	t.Helper()
	if got := outline(d); d.Blocked() != (steps == "refused") || !d.Blocked() && got != steps {
		t.Errorf("the steps are %q with blockers %v, want %q", got, d.Blockers(), steps)
	}
	id, part, _ := strings.Cut(finding, ": ")
	for _, f := range d.Findings {
		if string(f.ID) == id && strings.Contains(f.Message+" "+f.Fix, part) &&
			(f.Severity == Blocker) == (steps == "refused") {
			return
		}
	}
	if finding != "" {
		t.Errorf("the findings are %v, want %q", d.Findings, finding)
	}
}
