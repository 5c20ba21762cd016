package postgres

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
)

// pendingQuery lists restart-only settings whose line has changed or gone, then the running base backups.
// Only numbers and keywords are shown: a string can hold a password.
const pendingQuery = `
select 'setting', s.name || case when s.vartype <> 'string' and f.setting is not null
         then ' = ' || f.setting || ' (now ' || current_setting(s.name) || ')' else '' end
  from pg_settings s
  left join (select distinct on (lower(name)) lower(name) as name, setting, error
               from pg_file_settings order by lower(name), seqno desc) f on f.name = lower(s.name)
 where s.context = 'postmaster' and s.name not in ('huge_pages', 'huge_page_size')
   and (f.error is not null or f.name is null and s.source = 'configuration file')
union all
select 'backup', '' from pg_stat_replication where state = 'backup'
order by 1, 2`

func (h Host) pending(ctx context.Context, c *Cluster) (settings, unlisted []string, backups int) {
	rows, err := h.SQL(ctx, c.Instance, c.Server, 5*time.Second, pendingQuery)
	if err != nil {
		for path := range c.Config.Files {
			// The start time has whole seconds only.
			if info, err := h.files(c.Instance).Stat(path); err == nil && info.ModTime().After(c.Server.Started.Add(time.Second)) {
				unlisted = append(unlisted, path)
			}
		}
		slices.Sort(unlisted)
	}
	for row := range strings.Lines(rows) {
		if setting, ok := strings.CutPrefix(strings.TrimSpace(row), "setting|"); ok {
			settings = append(settings, setting)
		} else if strings.HasPrefix(row, "backup|") {
			backups++
		}
	}
	return settings, unlisted, backups
}

// SQL runs statements through the cluster's own psql, as its owner, without a password.
func (h Host) SQL(ctx context.Context, i Instance, s *Server, timeout time.Duration, statements ...string) (string, error) {
	if !s.Ready() || s.Socket == "" {
		return "", errors.New("the server takes no connections")
	}
	args := []string{i.program("psql"), "-XAtqw", "-v", "ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	env := []string{
		"PGHOST=" + s.Socket, "PGPORT=" + strconv.Itoa(s.Port), "PGDATABASE=postgres", "PGAPPNAME=pghuge", "PGCONNECT_TIMEOUT=3", "LC_ALL=C",
		// A database's owner can set its search_path, and so choose the functions that a superuser calls.
		"PGOPTIONS=-c search_path=pg_catalog -c statement_timeout=0 -c jit=off",
	}
	result, err := h.Run.Run(ctx, command.Spec{Args: args, User: &i.Owner, Env: env, Timeout: timeout})
	if err != nil {
		return "", errors.New(Redact(result.Explain(err).Error()))
	}
	return result.Stdout, nil
}
