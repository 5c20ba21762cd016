package settings

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// setting is a row of pg_settings, or what can be told of one without it.
type setting struct {
	name string
	// kind is its vartype.
	kind, context, source, unit string
	// value is what the server runs with, and fallback what it has if nothing sets it.
	value, fallback string
	words           []string
	pendingRestart  bool
}

// The sources that decide a comparison.
const (
	fromFile    = "configuration file"
	fromOptions = "command line"
)

// masked reports whether the value is that of our session, its role or its database, and hides the server's.
func (s setting) masked() bool {
	return slices.Contains([]string{"global", "database", "user", "database user", "client", "session"}, s.source)
}

// settingsQuery takes reset_val, since setting is how a value is shown: "(disabled)", or what our own socket has.
const settingsQuery = `
select 'setting', lower(name), vartype, context, source, unit, reset_val, boot_val, array_to_string(enumvals, '|'), pending_restart
  from pg_settings where context <> 'internal'
union all select 'loaded', (extract(epoch from pg_conf_load_time()) * 1000000)::bigint::text, '', '', '', '', '', '', '', false`

// Statements is what Compare needs to have asked of the server.
func Statements(c *cluster.Cluster) []string {
	statements := []string{settingsQuery, useQuery}
	// The settings of a library that is not loaded are placeholders, which pg_settings leaves out.
	var names []string
	for _, line := range nextConfig(c).Settings {
		if placeholderName.MatchString(line.Name) {
			names = append(names, line.Name)
		}
	}
	if names == nil {
		return statements
	}
	return append(statements, fmt.Sprintf(
		`select 'placeholder', name, current_setting(name, true) from unnest('{%s}'::text[]) name`, strings.Join(names, ",")))
}

// placeholderName has no character that would need quoting in a statement.
var placeholderName = regexp.MustCompile(`^\w+(\.\w+)+$`)

var errHidden = errors.New("its SQL login may not read all of pg_settings")

// readAnswer takes in pg_settings, and returns when the server last read its files. That is zero unless all settings are seen.
func (s *comparison) readAnswer(answer sql.Result) (loaded time.Time) {
	s.running = map[string]setting{}
	s.blind = answer.Err
	for _, row := range answer.Rows.Of("setting") {
		s.running[row[0]] = setting{
			name: row[0], kind: row[1], context: row[2], source: row[3], unit: row[4], value: row[5], fallback: row[6],
			words: strings.Split(row[7], "|"), pendingRestart: row[8] == "t",
		}
	}
	// A last resort runs a script in place of a command.
	for _, override := range s.Overrides {
		if row := s.running[override.Name]; row.kind == "string" {
			row.value = override.Value
			s.running[row.name] = row
		}
	}
	// Only a superuser and pg_read_all_settings see config_file.
	if _, seesAll := s.running["config_file"]; !seesAll && answer.Err == nil {
		s.blind = errHidden
	}
	if rows := answer.Rows.Of("loaded"); s.blind == nil && len(rows) > 0 {
		return time.UnixMicro(parse.Int(rows[0][0]))
	}
	return time.Time{}
}

// addPlaceholders adds those whose line may be new. No session can list the ones whose line has gone.
func (s *comparison) addPlaceholders(answers []sql.Result) {
	for _, answer := range answers {
		for _, row := range answer.Rows.Of("placeholder") {
			line, _ := s.next.Lookup(row[0])
			if _, listed := s.running[row[0]]; !listed && s.edits.cover(line) {
				s.running[row[0]] = setting{name: row[0], kind: "string", context: "user", source: fromFile, value: row[1]}
			}
		}
	}
}

// unmask finds the server's own values of the settings that a session masks. It costs a login or two.
func (s *comparison) unmask(ctx context.Context) {
	if s.maskedNames() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sql.Timeout)
	defer cancel()
	// This session has none of pghuge's settings, not even search_path, so its statement has no operator.
	const plainQuery = "select name, reset_val, source from pg_catalog.pg_settings"
	for _, row := range s.askApart(ctx, "", map[string]string{"role": "none"}, plainQuery) {
		s.reveal(strings.ToLower(row[0]), row[1], row[2])
	}
	// Every session has an application_name of its own. Another is still masked if the first login has failed.
	names := slices.DeleteFunc(s.maskedNames(), func(name string) bool { return name == "application_name" })
	if len(names) == 0 {
		return
	}
	// A physical replication connection has no database, and takes no setting from its role.
	for _, row := range s.askApart(ctx, "replication", map[string]string{"replication": "true"}, "SHOW ALL") {
		if name := strings.ToLower(row[0]); slices.Contains(names, name) {
			s.reveal(name, row[1], fromFile)
		}
	}
}

func (s *comparison) maskedNames() (names []string) {
	for name, row := range s.running {
		if row.masked() {
			names = append(names, name)
		}
	}
	return names
}

func (s *comparison) reveal(name, value, source string) {
	if row := s.running[name]; row.masked() {
		row.value = value
		row.source = source
		s.running[name] = row
	}
}

// askApart runs one statement in a session of its own. It has no rows if that fails, and the settings then stay masked.
func (s *comparison) askApart(ctx context.Context, database string, options map[string]string, statement string) (rows sql.Rows) {
	conn, err := s.host.Login(ctx, s.Instance, s.Server).ConnectBare(ctx, database, options)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close(ctx) }()
	const columns, mostRows = 3, 10000
	results := conn.Exec(ctx, statement)
	for results.NextResult() {
		for reader := results.ResultReader(); len(rows) < mostRows && reader.NextRow(); {
			if values := reader.Values(); len(values) == columns {
				rows = append(rows, []string{string(values[0]), string(values[1]), string(values[2])})
			}
		}
	}
	if results.Close() != nil {
		return nil
	}
	return rows
}

// givenOptions is the settings on the running server's command line.
func givenOptions(c *cluster.Cluster) pgconf.Config {
	if c.Process == nil {
		return pgconf.Config{Settings: pgconf.ParseCommandLine(c.Options).Settings}
	}
	return pgconf.Config{Settings: pgconf.ParseCommandLine(c.Process.Args[1:]).Settings}
}
