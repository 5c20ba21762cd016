package startcheck

import (
	"context"
	"fmt"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/postgres/probe"
)

// overrideFaults finds the settings that a server runs with as a last resort, and that its files still set otherwise.
func overrideFaults(ctx context.Context, h machine.Host, c *cluster.Cluster) (faults []error) {
	if len(c.Overrides) == 0 {
		return nil
	}
	types := censor.ReadTypes(ctx, h, c.Instance)
	for _, s := range c.Overrides {
		if s.Name == "huge_pages" {
			continue // whether it gets its pages is known without trying
		}
		inFiles, err := probe.Show(ctx, h, c.Instance, s.Name)
		// The program spells a number or an enum in its own way, and a string as it was given.
		overridden := strings.TrimSpace(s.Value)
		described := "the " + censor.NameAndPlace(s)
		if !types.IsFreeForm(s.Name, s.Value) {
			overridden, _ = probe.Show(ctx, h, c.Instance, s.Name, "-c", s.Name+"="+s.Value)
			described = fmt.Sprintf("%s = %q", s.Name, s.Value)
		}
		if err == nil && inFiles == overridden {
			continue
		}
		where := c.ConfigFile
		if line, set := c.Config.Lookup(s.Name); set {
			where = c.Where(line)
		}
		faults = append(faults, fmt.Errorf(
			"it did not start from its files, and runs with %s as a last resort: set that in %s", described, where))
	}
	return faults
}
