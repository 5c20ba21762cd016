package patroni

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
)

// Inspect reads the member's status and what the DCS has pending, and makes those the options of the next start.
func (d *detector) Inspect(ctx context.Context, c cluster.Cluster) cluster.Cluster {
	if c.Launcher != cluster.ByPatroni {
		return c
	}
	member, hasParameters := d.ask(ctx, c.Instance, *c.Patroni)
	c.Patroni = &member
	if !hasParameters {
		return c // the running server's options and the files are all that there is
	}
	// A leader can come back as a replica, which goes no lower than pg_control.
	recorded := pgcontrol.Settings(ctx, d.Host, c.Instance)
	// postgresql.auto.conf beats what Patroni writes, and an option would beat that.
	auto, _ := pgconf.Load(d.Files(c.Instance), filepath.Join(c.DataDir, "postgresql.auto.conf"), "")
	settings := func(role string) (all []string) {
		options := patroni.Options(member.Dynamic, recorded, member.Config.Citus)
		for name, value := range member.Config.Writes(member.Dynamic, role) {
			if _, overridden := auto.Lookup(name); !overridden && sizesSegment.MatchString(name) {
				options[name] = value
			}
		}
		for _, name := range slices.Sorted(maps.Keys(options)) {
			all = append(all, name+"="+options[name])
		}
		return all
	}
	c.Options = nil
	c.OptionsFrom = "Patroni's configuration"
	common := settings("")
	for _, setting := range common {
		c.Options = append(c.Options, "-c", setting)
	}
	for _, role := range patroni.Roles {
		if own := settings(role); !slices.Equal(own, common) {
			c.Variants = append(c.Variants, own)
		}
	}
	return c
}

// ask adds a member's status, and the DCS's parameters or else the last copy of them.
func (d *detector) ask(ctx context.Context, i cluster.Instance, m cluster.Member) (_ cluster.Member, hasParameters bool) {
	if m.Err == nil && !m.Runs && machine.CanActAs(i.Owner) {
		m.Err = errors.New("its Patroni is not running")
	}
	var api *patroni.API
	if m.Err == nil {
		api, m.Err = m.Config.API(d.Files(i))
	}
	if m.Err == nil {
		m.Status, m.Err = api.Status(ctx)
	}
	var err error
	if m.Err == nil {
		m.Dynamic, err = api.Dynamic(ctx)
	}
	if m.Err != nil || err != nil {
		saved, _ := d.Files(i).ReadFile(filepath.Join(i.DataDir, "patroni.dynamic.json"))
		m.Dynamic, err = patroni.ParseDynamic(saved)
	}
	return m, err == nil
}

// sizesSegment picks the parameters that are measured even before Patroni has written them. The rest may hold secrets.
var sizesSegment = regexp.MustCompile(`^((shared|wal)_buffers|shared_preload_libraries|track_activity_query_size|` +
	`track_commit_timestamp|autovacuum_max_workers|max_pred_locks_per_transaction|` +
	`max_logical_replication_workers|pg_stat_statements\.max|autovacuum_worker_slots|min_dynamic_shared_memory|io_method|` +
	`io_max_concurrency|(commit_timestamp|multixact_(member|offset)|notify|serializable|(sub)?transaction)_buffers)$`)
