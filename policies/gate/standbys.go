package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
)

// areCopies reports whether two running servers hold the same data.
func areCopies(c, other *cluster.Cluster) bool {
	id := c.Replication.SystemID
	sameData := id != 0 && id == other.Replication.SystemID
	bothRun := c.Server != nil && other.Server != nil
	return c != other && sameData && bothRun
}

// standbysFollow covers a primary that would come back with a limit above a standby's. That standby then stops replaying.
func standbysFollow(c Candidate) (a answer) {
	if c.Replication.Standby {
		a = commitsWait(c)
		a.findings = append(a.findings, replaysAgain(c)...)
		return a
	}
	local := slices.DeleteFunc(slices.Clone(c.All), func(s *cluster.Cluster) bool {
		return !s.Replication.Standby || !areCopies(s, c.Cluster)
	})
	for _, name := range cluster.StandbyLimits {
		now, known := c.Activity.Limits[name]
		next := c.Activity.NextLimits[name]
		if !known || next <= now {
			continue
		}
		for _, standby := range local {
			has := max(standby.Activity.Limits[name], now)
			if slices.Contains(c.Earlier, standby) {
				has = standby.Activity.NextLimits[name]
			}
			if has < next {
				a.findings.Block(finding.StandbyWouldFail, c.Name,
					fmt.Sprintf("Set %s = %d on %s and restart that first.", name, next, standby.Name),
					"it would come back with %s = %d, and its standby %s, which has %d, would stop replaying", name,
					next, standby.Name, has)
			}
		}
		if elsewhere := c.Activity.Elsewhere; len(elsewhere) > 0 {
			a.unchecked = append(a.unchecked, name+" on standbys elsewhere")
			a.findings.Warn(finding.StandbyWouldFail, c.Name, "Raise it on each standby, and restart those first.",
				"the restart raises %s from %d to %d, and a standby on another host that has less would stop replaying (it has %s)",
				name, now, next, strings.Join(elsewhere, ", "))
		}
	}
	return a
}

// commitsWait tells whether a primary's commits wait while its standby restarts.
func commitsWait(c Candidate) (a answer) {
	i := slices.IndexFunc(c.All, func(p *cluster.Cluster) bool { return !p.Replication.Standby && areCopies(p, c.Cluster) })
	switch {
	case i < 0:
		a.findings.Warn(finding.Standby, c.Name, "See synchronous_standby_names on the primary.",
			"it is a standby: if it is a synchronous one, commits on the primary wait while it restarts")
	case c.All[i].Config.Value("synchronous_standby_names", "") != "":
		a.findings.Warn(finding.Standby, c.Name, "",
			"it is a standby of %s, whose commits will wait while it restarts unless another synchronous standby takes over", c.All[i].Name)
	default:
		a.findings.Note(finding.Standby, c.Name, "", "it is a standby of %s, which has no synchronous one", c.All[i].Name)
	}
	return a
}

// replaysAgain says how much WAL a standby's start may have to get through before it serves or streams.
func replaysAgain(c Candidate) (findings finding.List) {
	if c.Offer == nil || c.Offer.Replay.Redo <= cluster.ShortRedo {
		return nil
	}
	findings.Note(finding.Standby, c.Name, "If it cannot, run CHECKPOINT on the primary just before the restart.",
		"its start has up to %s of WAL to replay, unless pghuge can checkpoint on its primary first", c.Offer.Replay.Redo)
	return findings
}
