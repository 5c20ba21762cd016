package measure

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/size"
)

// CompareWithRunning withdraws a measurement that is smaller than the running server's segment, if no change explains that.
// A library may ask for less in a scratch directory, and a launcher may add options that we know nothing of.
func CompareWithRunning(h machine.Host, c *cluster.Cluster) {
	running := c.Server != nil && c.Server.Ready() && c.Process != nil
	if c.Need.Err != nil || !running {
		return
	}
	segment := c.Server.Segment
	pages := max(segment.PageSize, size.PageSize(2*size.MB))
	if pages.Cover(c.Need.Bytes) < pages.Cover(segment.Length) && !mayHaveChanged(h, c) {
		c.Need.Doubted = true
		c.Need.Err = fmt.Errorf("its postgres asks for %s on a scratch directory, but runs with %s "+
			"and has no change pending; look at its preloaded libraries and at the options that its launcher adds",
			c.Need.Bytes, segment.Length)
	}
}

// mayHaveChanged reports whether the next start could have other programs, options or settings than the last.
func mayHaveChanged(h machine.Host, c *cluster.Cluster) bool {
	own, _ := h.Root.Resolve(c.Path("postgres"))
	if own != c.Process.Exe || proc.Of(h.Root, c.Server.PID).RunsReplacedCode() {
		return true
	}
	if m := c.Patroni; m != nil {
		return m.Err != nil || m.Status.RestartPending
	}
	if !maps.Equal(givenSettings(c.Process.Args[1:]), givenSettings(c.Options)) {
		return true
	}
	if c.Activity.Running == nil || !c.Activity.ListsSettings() {
		return configfiles.EditedSince(h, c, c.Server.Started) != nil || configfiles.RemovedSince(h, c, c.Server.Started)
	}
	// Before 15 the server does not tell of a change from the automatic wal_buffers.
	_, walBuffers := c.Config.Lookup("wal_buffers")
	return len(c.Activity.Pending) > 0 || walBuffers && c.Version < 15
}

// givenSettings leaves out what pg_ctlcluster adds by itself.
func givenSettings(options []string) map[string]string {
	given := map[string]string{}
	for _, s := range pgconf.ParseCommandLine(options).Settings {
		if !slices.Contains(cluster.AddedByDebian, s.Name) {
			given[s.Name] = s.Value
		}
	}
	return given
}
