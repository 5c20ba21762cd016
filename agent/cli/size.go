package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// PostgreSQL's own limits.
const (
	leastBuffers, mostBuffers = 128 * size.KB, 8*size.TB - 8*size.KB
	mostConnections           = 1<<18 - 1
)

// SizeFlags is the cluster that size is asked about.
type SizeFlags struct {
	buffers     string
	Connections int
	settings    []string
}

func (c *commandLine) sizeCommand() *cobra.Command {
	asked := &c.line.Size
	cmd := c.command("size", "Work out the pages and page tables for a cluster that does not exist yet", cobra.NoArgs)
	cmd.Flags().StringVar(&asked.buffers, "shared-buffers", "",
		"suppose shared_buffers of `SIZE`, such as 120GB (required)")
	cmd.Flags().IntVar(&asked.Connections, "connections", 100, "suppose `N` connections, and max_connections to match")
	cmd.Flags().StringArrayVar(&asked.settings, "set", nil, "suppose another setting, as `NAME=VALUE` (repeatable)")
	return cmd
}

var assignment = regexp.MustCompile(`^([a-zA-Z_][\w.]*)=(.*)$`)

// Parse gives the settings of the supposed cluster.
func (a SizeFlags) Parse() (settings []pgconf.Setting, err error) {
	if a.buffers == "" {
		return nil, errors.New("--shared-buffers is required, such as --shared-buffers 120GB")
	}
	// PostgreSQL would read blocks where we would read bytes.
	if _, err := strconv.ParseFloat(a.buffers, 64); err == nil {
		return nil, fmt.Errorf("--shared-buffers: %s has no unit: write it like 512MB or 120GB", a.buffers)
	}
	buffers, err := size.Parse(a.buffers)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--shared-buffers: %w", err)
	case buffers < leastBuffers || buffers > mostBuffers:
		return nil, fmt.Errorf("--shared-buffers: PostgreSQL takes from 128kB to just under 8TB, and not %s", a.buffers)
	case a.Connections < 1 || a.Connections > mostConnections:
		return nil, fmt.Errorf("--connections: PostgreSQL takes from 1 to %d, and not %d", mostConnections, a.Connections)
	}
	for _, text := range a.settings {
		m := assignment.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("--set: %q is not NAME=VALUE", text)
		}
		name := strings.ToLower(m[1])
		if name == "shared_buffers" || name == "max_connections" {
			return nil, fmt.Errorf("--set: give %s with --shared-buffers and --connections", name)
		}
		settings = append(settings, pgconf.Setting{Name: name, Value: m[2]})
	}
	return append(settings,
		pgconf.Setting{Name: "shared_buffers", Value: fmt.Sprintf("%dkB", buffers/size.KB)},
		pgconf.Setting{Name: "max_connections", Value: strconv.Itoa(a.Connections)}), nil
}
