// Package settings compares the settings of a running server with those that its next start will load.
package settings

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// Input is what a comparison goes by, besides the cluster's files and processes.
type Input struct {
	// Answers has one result for each of Statements.
	Answers []sql.Result
	// Neighbours is the host's clusters.
	Neighbours []*cluster.Cluster
	// Digests are those of earlier comparisons.
	Digests []string
}

// UnknownName is what --accept takes for the edits that could not be compared.
const UnknownName = "postgresql.conf"

// comparison is the work on one server.
type comparison struct {
	*cluster.Cluster
	host machine.Host
	// running has the settings that can be seen, by their names in lower case. given is the server's command line.
	running map[string]setting
	given   pgconf.Config
	next    pgconf.Config
	// blind says why running lacks some settings, and is nil if it has all.
	blind error
	edits edits
	use   use
}

// Compare lists what the next start of a running server would change, and what each change could harm.
func Compare(ctx context.Context, h machine.Host, c *cluster.Cluster, in Input) (cluster.ChangeList, cluster.Comparison) {
	s := &comparison{Cluster: c, host: h, given: givenOptions(c), next: nextConfig(c)}
	loaded := s.readAnswer(in.Answers[0])
	s.edits = s.findEdits(loaded, in.Digests)
	s.use = s.readUse(in.Answers[1], in.Neighbours)
	if len(s.running) == 0 {
		s.guess(ctx)
	}
	if s.edits.any() {
		s.addPlaceholders(in.Answers[2:])
		s.unmask(ctx)
	}

	var list cluster.ChangeList
	result := s.summary(ctx)
	for _, name := range slices.Sorted(maps.Keys(s.running)) {
		d, changed := s.difference(name)
		if !changed {
			continue
		}
		list.Found = append(list.Found, cluster.Change{Name: name, What: d.String(), Harm: harm(d), Unknown: d.masked()})
		if d.context == "postmaster" {
			result.Pending = append(result.Pending, name)
		}
		if d.context == "postmaster" || d.context == "sighup" {
			result.Running[name] = d.value
		}
	}
	s.addUnknown(&list)
	return list, result
}

// summary is all of the result that is not about a single difference.
func (s *comparison) summary(ctx context.Context) cluster.Comparison {
	result := cluster.Comparison{
		SettingsDenied: s.blind != nil, Unloaded: s.edits.files, Digest: s.edits.digest, Elsewhere: s.use.elsewhere,
		Running: map[string]string{}, Limits: map[string]int64{}, NextLimits: map[string]int64{},
	}
	if s.blind != nil {
		result.Unlisted = s.edits.files
		result.Unloaded = slices.Sorted(maps.Keys(s.Config.Files))
	}
	for _, name := range cluster.StandbyLimits {
		if _, seen := s.running[name]; seen {
			result.Limits[name] = int64(s.about(name).now())
			result.NextLimits[name] = int64(s.about(name).then())
		}
	}
	if len(result.Limits) == 0 && s.Replication.Standby {
		s.guessStandbyLimits(ctx, &result)
	}
	return result
}

// addUnknown adds what may have changed where not all settings can be seen. Only a server that nobody uses takes that unasked.
func (s *comparison) addUnknown(list *cluster.ChangeList) {
	if s.blind == nil {
		return
	}
	cause := "the server could not be asked"
	fix := "For a list, run `pghuge plan` once the server answers."
	switch {
	case sql.IsDenied(s.blind):
		cause = "no SQL login"
		fix = "For a list, let " + s.Owner.Name + " log in locally without a password."
	case errors.Is(s.blind, errHidden):
		cause = "its SQL login may not read all of pg_settings"
		fix = "For a list, grant pg_read_all_settings to that role, or name another with postgres.user in the policy."
	}
	list.Unchecked = []string{"which settings are pending (" + cause + ")"}
	places := slices.Clone(s.edits.files)
	if slices.ContainsFunc(s.edits.options, func(name string) bool { return s.running[name].kind == "" }) {
		places = append(places, s.OptionsFrom)
	}
	if len(places) == 0 {
		return
	}
	change := cluster.Change{
		Name: UnknownName, What: "whatever has changed since the start in " + strings.Join(places, ", "), Unknown: true, Fix: fix,
	}
	// The gate waits out a failure that may pass.
	lasting := errors.Is(s.blind, errHidden) || sql.IsDenied(s.blind)
	if followers := len(s.use.senders) + s.use.away; lasting && s.use.sessions+followers > 0 {
		change.Harm = fmt.Sprintf("it has %s and %s, and pghuge cannot tell what that does to them: %v",
			plural.Of(s.use.sessions, "client session"), plural.Of(followers, "replication client"), s.blind)
	}
	list.Found = append(list.Found, change)
}
