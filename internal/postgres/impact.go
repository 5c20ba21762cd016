package postgres

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Impact is what a restart would do besides moving the server to other pages.
type Impact struct {
	// NoLogin says why only files and processes were looked at.
	NoLogin error
	// Pending lists other changed settings that wait for a restart, for people.
	Pending []string
	// Unlisted names the files edited since the start, where no SQL login can say what changed.
	Unlisted []string
	// Unloaded names the files edited since the server last read them, as far as that is known.
	Unloaded  []string
	AuthFiles map[string]AuthFile
	// Running has the value that the server runs with, for the settings that the next start
	// would change and that hold no password. Limits has the values of StandbyLimits.
	Running map[string]string
	Limits  map[string]int64
	// Standbys names those that stream from it.
	Standbys []string
	// Busy is what it is in the middle of, and Unchecked what could not be looked for.
	Busy      []Work
	Unchecked []string
	Cache     Cache
}

// queryTimeout bounds a question to a server. None of ours takes a lock that a user's work could hold.
const queryTimeout = 5 * time.Second

// settingsQuery lists the settings whose line has changed or gone, and that only a start or a reload changes for all.
// The server flags those that need a restart. Of the others it can only be seen that they are spelled differently.
const settingsQuery = `
select 'changed', s.name, s.context, s.setting,
       case when s.vartype <> 'string' then ' = ' || f.setting || ' (now ' || current_setting(s.name) || ')' end
  from pg_settings s
  left join (select distinct on (lower(name)) lower(name) as name, setting, error
               from pg_file_settings order by lower(name), seqno desc) f on f.name = lower(s.name)
 where s.context in ('postmaster', 'sighup') and s.name not in ('huge_pages', 'huge_page_size')
   and s.source not in ('command line', 'override')
   and (f.error is not null or f.name is null and s.source = 'configuration file'
        or s.context = 'sighup' and lower(f.setting) not in (lower(s.setting), lower(current_setting(s.name))))
union all select 'limit', name, setting, '', '' from pg_settings where name like 'max\_%'
union all select 'loaded', (extract(epoch from pg_conf_load_time()) * 1000000)::bigint::text, '', '', ''
union all select 'standby', r.application_name || coalesce(' at ' || host(r.client_addr), ''), '', '', ''
  from pg_stat_replication r join pg_stat_get_activity(null) a using (pid)
 where a.datid is null and r.state in ('streaming', 'catchup')` + cacheQuery + `
order by 1, 2`

var secretName = regexp.MustCompile(`conninfo|passphrase|secret|token`)

// fitsCommandLine reports whether a value may be passed where every user of the host can read it.
func fitsCommandLine(name, value string) bool {
	// That is how the server shows archive_command while archiving is off.
	return value == "" || !secretName.MatchString(name) && Redact(value) == value && value != "(disabled)"
}

// Assess finds the Impact of restarting a cluster. It logs in if it can.
func (h Host) Assess(ctx context.Context, c *Cluster) (impact Impact) {
	if c.Server == nil || c.ConfigErr != nil || c.Closed {
		return impact
	}
	impact.Running, impact.Limits = map[string]string{}, map[string]int64{}
	var rows rows
	rows, impact.NoLogin = h.query(ctx, c, serverQuery, sessionQuery, senderQuery, settingsQuery)
	if impact.NoLogin == nil {
		impact.readSettings(h, c, rows)
	} else {
		impact.guessSettings(ctx, h, c)
	}
	impact.Busy, impact.Unchecked = h.work(c, rows)
	impact.Cache = h.cache(c, rows)
	return impact
}

func (impact *Impact) readSettings(h Host, c *Cluster, rows rows) {
	for _, row := range rows["loaded"] {
		loaded := time.UnixMicro(atoi(row[0]))
		impact.Unloaded, impact.AuthFiles = h.editedSince(c, loaded), h.authFiles(c, loaded)
	}
	for _, row := range rows["changed"] {
		name, needsRestart, value := row[0], row[1] == "postmaster", row[2]
		if needsRestart {
			impact.Pending = append(impact.Pending, name+row[3])
		}
		if !c.inEffect(name, *impact) && fitsCommandLine(name, value) {
			impact.Running[strings.ToLower(name)] = value
		}
	}
	for _, row := range rows["limit"] {
		if _, limits := StandbyLimits[row[0]]; limits {
			impact.Limits[row[0]] = atoi(row[1])
		}
	}
	for _, row := range rows["standby"] {
		impact.Standbys = append(impact.Standbys, row[0])
	}
}

// guessSettings goes by the files' times, pg_control and the titles of the processes.
func (impact *Impact) guessSettings(ctx context.Context, h Host, c *Cluster) {
	started := c.Server.Started.Add(time.Second) // the start time has whole seconds only
	impact.Unlisted, impact.AuthFiles = h.editedSince(c, started), h.authFiles(c, started)
	impact.Unloaded = slices.Sorted(maps.Keys(c.Config.Files))
	for name, value := range h.recordedSettings(ctx, c.Instance) {
		fallback, limits := StandbyLimits[name]
		switch {
		case !limits:
			if value != c.Config.Enum(name, value) && !c.Replication.Standby {
				impact.Running[name] = value
			}
		case c.Replication.Standby && impact.Unlisted == nil:
			impact.Limits[name] = c.Config.Int(name, fallback)
		default: // a standby that runs has at least its primary's
			if impact.Limits[name] = atoi(value); impact.Limits[name] != c.Config.Int(name, fallback) {
				impact.Running[name] = value
			}
		}
	}
	for _, process := range h.children(c.Server.PID) {
		if process.is("walsender") && strings.Contains(process.title, " streaming ") {
			impact.Standbys = append(impact.Standbys, fmt.Sprint("the client of WAL sender ", process.pid))
		}
	}
}

// InEffect reports whether the running server is known to have taken up a setting as its files have it.
// name may also be the path of an AuthFile.
func (c *Cluster) InEffect(name string) bool {
	if filepath.IsAbs(name) {
		file, listed := c.Impact.AuthFiles[name]
		return file.Loaded || !listed
	}
	return c.inEffect(name, c.Impact)
}

// Activates lists, for people, what is known to take effect with a restart and not to be in effect now.
func (impact Impact) Activates() []string {
	all := append([]string{}, impact.Pending...)
	for _, path := range slices.Sorted(maps.Keys(impact.AuthFiles)) {
		if !impact.AuthFiles[path].Loaded && impact.NoLogin == nil {
			all = append(all, "an edit of "+path)
		}
	}
	return all
}

func (c *Cluster) inEffect(name string, impact Impact) bool {
	line, set := c.Config.Lookup(name)
	pending := slices.ContainsFunc(impact.Pending, func(p string) bool {
		return strings.EqualFold(strings.Fields(p)[0], name)
	})
	return c.Server != nil && !pending && (len(impact.Unloaded) == 0 ||
		set && !slices.Contains(impact.Unloaded, line.File))
}

func (h Host) editedSince(c *Cluster, moment time.Time) (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(c.Config.Files)) {
		if info, err := h.files(c.Instance).Stat(path); err == nil && info.ModTime().After(moment) {
			paths = append(paths, path)
		}
	}
	return paths
}
