package postgres

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Impact is what a restart would do besides moving the server to other pages.
type Impact struct {
	// Pending lists other changed settings that wait for a restart.
	Pending []string
	// Unlisted names the files edited since the start, where no SQL login can say what changed.
	Unlisted []string
	// Backups counts the base backups that are running.
	Backups int
	Standby bool
}

// pendingQuery lists restart-only settings whose line has changed or gone, then the running base backups.
// Only numbers and keywords are shown: a string can hold a password.
const pendingQuery = `
select 'setting', s.name || case when s.vartype <> 'string' and f.setting is not null
         then ' = ' || f.setting || ' (now ' || current_setting(s.name) || ')' else '' end
  from pg_settings s
  left join (select distinct on (lower(name)) lower(name) as name, setting, error
               from pg_file_settings order by lower(name), seqno desc) f on f.name = lower(s.name)
 where s.context = 'postmaster' and s.name not in ('huge_pages', 'huge_page_size')
   and s.source not in ('command line', 'override')
   and (f.error is not null or f.name is null and s.source = 'configuration file')
union all
select 'backup', '' from pg_stat_replication where state = 'backup'
order by 1, 2`

// Assess finds the Impact of restarting a cluster. It logs in if it can.
func (h Host) Assess(ctx context.Context, c *Cluster) (impact Impact) {
	if c.Server == nil || c.ConfigErr != nil || !canActAs(c.Owner) {
		return impact
	}
	files := h.files(c.Instance)
	impact.Standby = files.Exists(filepath.Join(c.DataDir, "standby.signal"))
	rows, err := h.SQL(ctx, c.Instance, c.Server, 5*time.Second, pendingQuery)
	if err != nil {
		for path := range c.Config.Files {
			// The start time has whole seconds only.
			if info, err := files.Stat(path); err == nil && info.ModTime().After(c.Server.Started.Add(time.Second)) {
				impact.Unlisted = append(impact.Unlisted, path)
			}
		}
		slices.Sort(impact.Unlisted)
	}
	for row := range strings.Lines(rows) {
		if setting, ok := strings.CutPrefix(strings.TrimSpace(row), "setting|"); ok {
			impact.Pending = append(impact.Pending, setting)
		} else if strings.HasPrefix(row, "backup|") {
			impact.Backups++
		}
	}
	return impact
}
