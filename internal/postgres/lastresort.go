package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/pgconf"
)

// lastResortMark precedes our overrides on a command line. The server takes it for a setting of some extension.
const lastResortMark = "pghuge.last_resort=on"

// StartWith starts the server with settings that beat its files. That takes pg_ctl, since a unit passes no options.
func (c Control) StartWith(ctx context.Context, overrides map[string]string) (*Server, error) {
	if err := c.Stop(ctx); err != nil { // a unit may be retrying
		return nil, err
	}
	i := &c.Instance
	i.Launcher, i.Dependents, i.Options = ByPgCtl, nil, slices.Clone(i.Options)
	if i.Debian != "" && i.option("config_file") == "" {
		i.Options = append(i.Options, "-c", "config_file="+i.ConfigFile)
	}
	i.Options = append(i.Options, "-c", lastResortMark)
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		i.Options = append(i.Options, "-c", name+"="+overrides[name])
	}
	return c.Start(ctx)
}

// cutLastResort takes what StartWith has added off a command line. It is no part of a next start.
func cutLastResort(options []string) (own []string, overrides []pgconf.Setting, found bool) {
	at := slices.Index(options, lastResortMark)
	if at < 1 {
		return options, nil, false
	}
	return options[:at-1], pgconf.ParseCommandLine(options[at+1:]).Settings, true
}

// overrideFaults finds the settings that a server runs with as a last resort, and that its files still set otherwise.
func (h Host) overrideFaults(ctx context.Context, c *Cluster) (faults []error) {
	for _, s := range c.Overrides {
		if s.Name == "huge_pages" {
			continue // whether it gets its pages is known without trying
		}
		inFiles, err := h.Show(ctx, c.Instance, s.Name)
		if overridden, _ := h.Show(ctx, c.Instance, s.Name, "-c", s.Name+"="+s.Value); err != nil ||
			inFiles != overridden {
			faults = append(faults, fmt.Errorf(
				"it did not start from its files, and runs with %s = %q as a last resort: set that there", s.Name,
				s.Value))
		}
	}
	return faults
}
