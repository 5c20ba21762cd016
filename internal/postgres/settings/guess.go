package settings

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/probe"
)

// guess finds what a server shows of its settings without a login: in pg_control, postmaster.pid and its processes.
func (s *comparison) guess(ctx context.Context) {
	values := map[string]string{}
	if !s.Replication.Standby { // a standby's pg_control has its primary's
		for name, value := range pgcontrol.Settings(ctx, s.host, s.Instance) {
			values[name] = value
		}
	}
	if s.Server.Port != 0 {
		values["port"] = fmt.Sprint(s.Server.Port)
	}
	// postmaster.pid has only the first socket directory, and an archiver does not tell on from always.
	next := pgconf.SplitList(s.next.Value("unix_socket_directories", s.Server.Socket))
	if filepath.IsAbs(s.Server.Socket) && !slices.ContainsFunc(next, s.mayBeSocketDir) {
		values["unix_socket_directories"] = s.Server.Socket
	}
	archives := slices.ContainsFunc(postmaster.Children(s.host, s.Server.PID), postmaster.Child.IsArchiver)
	if archives && s.next.Enum("archive_mode", "") != "always" {
		values["archive_mode"] = "on"
	}
	for _, name := range s.edits.options {
		if given, wasGiven := s.given.Lookup(name); wasGiven {
			values[name] = given.Value
		}
	}
	for name, value := range values {
		row := setting{name: name, kind: kindOf(value), context: "postmaster", source: fromFile, value: value, words: plainWords}
		row.fallback = s.askDefault(ctx, name, value)
		s.running[name] = row
	}
}

func (s *comparison) mayBeSocketDir(dir string) bool {
	return !filepath.IsAbs(dir) || cleanDir(dir) == cleanDir(s.Server.Socket)
}

// plainWords are the values of the enums that guess can see.
var plainWords = []string{"on", "off", "always", "minimal", "replica", "logical"}

func kindOf(value string) string {
	if _, err := pgconf.ParseInt(value); err == nil {
		return "integer"
	}
	if slices.Contains(plainWords, enumWord("", value)) {
		return "enum"
	}
	return "string"
}

// askDefault has the server's program say what a setting becomes whose line may have gone. Otherwise it stays as it is.
func (s *comparison) askDefault(ctx context.Context, name, now string) string {
	if _, set := s.next.Lookup(name); set || !s.edits.any() {
		return now
	}
	value, err := probe.Show(ctx, s.host, s.Instance, name)
	if err != nil {
		return now // the check of the next start reports a program that does not answer
	}
	return value
}

// guessStandbyLimits goes by the rule that a standby which runs has at least its primary's limits.
func (s *comparison) guessStandbyLimits(ctx context.Context, result *cluster.Comparison) {
	recorded := pgcontrol.Settings(ctx, s.host, s.Instance)
	for _, name := range cluster.StandbyLimits {
		least, known := recorded[name]
		if !known {
			continue
		}
		next := s.next.Int(name, parse.Int(s.askDefault(ctx, name, least)))
		result.NextLimits[name] = next
		result.Limits[name] = next
		if s.edits.any() && next != parse.Int(least) {
			result.Limits[name] = parse.Int(least)
			result.Running[name] = least
		}
	}
}
