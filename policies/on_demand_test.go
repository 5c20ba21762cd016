package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/config"
)

// onDemandAfter is what a decision lets the kernel add now, and its sysctl file.
func onDemandAfter(m *model, d Decision) (pages size.Pages, file actions.Content) {
	pages = m.Safeguards.Overcommit[twoMB]
	for _, step := range d.Steps {
		switch step := step.(type) {
		case *actions.OnDemand:
			pages = step.After
		case *actions.File:
			if step.Path == SysctlFile {
				file = step.After
			}
		}
	}
	return pages, file
}

func TestThePagesOnDemandAreBoundedAndLowerNobodysValue(t *testing.T) {
	asking := func(bytes size.Bytes) func(*model) {
		return func(m *model) { m.Options.Policy.OnDemand = config.OnDemand{Size: &bytes} }
	}
	othersAllow := func(pages size.Pages) func(*model) {
		return func(m *model) { m.Safeguards.Overcommit = map[size.PageSize]size.Pages{twoMB: pages} }
	}
	for name, c := range map[string]struct {
		change          func(*model)
		live, persisted size.Pages
		warning         bool
	}{
		"a tenth of the need":     {func(*model) {}, 210, 210, false},
		"at least 64MB":           {func(m *model) { m.main.Need.Bytes = 20 * size.MB }, 32, 32, false},
		"a size":                  {asking(size.GB), 512, 512, false},
		"none":                    {asking(0), 0, 0, false},
		"more than the limits":    {asking(60 * size.GB), 24114, 24114, true},
		"someone allows more":     {othersAllow(1000), 1000, 0, false},
		"someone allows less":     {othersAllow(10), 210, 210, false},
		"pages of another size":   {func(m *model) { m.Options.Policy.PageSize = oneGB }, 0, 0, false},
		"no room beside the pool": {func(m *model) { m.Options.Policy.MaxMemoryPercent = 7 }, 193, 193, false},
	} {
		m := newModel()
		m.Options.Policy.OnDemand = config.Default().OnDemand
		c.change(m)
		d := Decide(m.Facts, m.Request)
		live, file := onDemandAfter(m, d)
		warns := strings.Contains(fmt.Sprint(d.Findings), "pool.on_demand asks for")
		if persisted := readOnDemand(file).pages; live != c.live || persisted != c.persisted || warns != c.warning {
			t.Errorf("%s: %d pages, %d persisted, and the findings %v", name, live, persisted, d.Findings)
		}
	}
}

func TestTheGuardGivesUpThePagesOnDemandBeforeThePool(t *testing.T) {
	m := newModel()
	m.Options.Policy.OnDemand = config.OnDemand{Size: new(8 * size.GB)}
	_, file := onDemandAfter(m, Decide(m.Facts, m.Request))
	for ram, want := range map[size.Bytes]string{
		64 * size.GB: "",
		8 * size.GB:  "vm.nr_overcommit_hugepages = 0\n",
		4 * size.GB:  "vm.nr_hugepages = 0\nvm.nr_overcommit_hugepages = 0\n",
	} {
		override, _ := Guard(kernel.Facts{DefaultSize: twoMB, Memory: kernel.Memory{Total: ram}}, file)
		if got := strings.TrimPrefix(string(override), overrideHeader); got != want {
			t.Errorf("with %s of RAM the guard sets %q, want %q", ram, got, want)
		}
	}
}
