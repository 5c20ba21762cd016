package postgres

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/pghuge/pghuge/internal/command"
)

// trial lets a small postmaster go as far as it can without data: through its settings, the TLS files,
// shared memory, a socket and pg_hba.conf, to the point where it finds no WAL.
func (s *nextStart) trial(ctx context.Context) {
	settings := []string{
		"huge_pages=off", "shared_buffers=1MB", "wal_buffers=64kB", "max_locks_per_transaction=10",
		"max_pred_locks_per_transaction=10", "track_activity_query_size=100",
		// The measurement has loaded the libraries, and here they could start workers.
		"shared_preload_libraries=", "log_min_messages=warning",
		"hba_file=" + s.authFile("hba_file", "pg_hba.conf"), "ident_file=" + s.authFile("ident_file", "pg_ident.conf"),
		"unix_socket_group=" + s.trialSocketGroup(),
	}
	if s.Version >= 14 {
		settings = append(settings, "min_dynamic_shared_memory=0")
	}
	p := probe{wrapper: s.withFileLimit(), settings: append(settings, s.trialTLS()...), answered: foundNoWAL}
	result, err := s.host.run(ctx, s.Cluster, p)
	switch log := result.Stderr; {
	case foundNoWAL(result):
	case errors.Is(err, command.ErrTimeout) || ctx.Err() != nil:
		s.cannotCheck("a trial start, which did not finish in time")
	case !gaveUp.MatchString(log) || crowded.MatchString(log):
		s.cannotCheck("a trial start, which could not be run")
	default:
		s.fail("%w", withComplaint(err, log))
	}
}

func foundNoWAL(r command.Result) bool {
	return strings.Contains(r.Stderr, "startup process") || strings.Contains(r.Stderr, `WAL directory "pg_wal"`)
}

// gaveUp matches the server's last words, which before its log is set up, and from the loader, have no severity.
var gaveUp = regexp.MustCompile(`(?m)\b(FATAL|PANIC): |^\S*postgres: `)

// crowded matches a lack of something that the running server holds, and would have given back by then.
var crowded = regexp.MustCompile(`Cannot allocate memory|Resource temporarily unavailable|No space left on device`)

// authFile is where the server will look. It makes a relative path absolute before it enters its data directory.
func (s *nextStart) authFile(setting, name string) string {
	if line, set := s.Config.Lookup(setting); set {
		return inDir(s.workingDir(), line.Value)
	} else if s.Debian != "" {
		return filepath.Join(filepath.Dir(s.ConfigFile), name)
	}
	return filepath.Join(s.Home, name)
}

// workingDir is where the launcher starts the server. Where that is unknown, the data directory is the kindest guess.
func (s *nextStart) workingDir() string {
	switch {
	case s.byDebian() || s.byPgCtl():
		return "/"
	case s.byUnit() && s.unit.Value("WorkingDirectory") == "":
		return "/"
	case s.byUnit():
		if dir := strings.TrimPrefix(s.unit.Value("WorkingDirectory"), "-"); filepath.IsAbs(dir) {
			return dir
		}
	}
	return s.DataDir
}

// trialSocketGroup is unix_socket_group, unless the real start may have a way to that group that the trial lacks.
func (s *nextStart) trialSocketGroup() string {
	dirs := slices.DeleteFunc(s.socketDirs(), isAbstract)
	if len(dirs) == 0 && s.Config.Value("unix_socket_directories", "unset") != "unset" {
		return ""
	}
	if s.Server == nil && s.unit != nil && s.unit.Value("Group")+s.unit.Value("SupplementaryGroups") != "" {
		return ""
	}
	for _, dir := range dirs {
		// A file may keep the group that it inherits, even one that its owner is not in.
		if info, err := s.files.Stat(inDir(s.DataDir, dir)); err == nil && info.Mode()&fs.ModeSetgid != 0 {
			if gid := int(info.Sys().(*syscall.Stat_t).Gid); gid != s.Owner.GID && !slices.Contains(s.Owner.Groups, gid) {
				return ""
			}
		}
	}
	return s.Config.Value("unix_socket_group", "")
}

var openFiles = regexp.MustCompile(`(?m)^Max open files +(\d+)`)

// withFileLimit is a wrapper that gives the trial the server's limit on open files, where that can matter:
// a postmaster needs about 60, and with io_uring one more for each process that it may have.
func (s *nextStart) withFileLimit() []string {
	var soft string
	if s.byUnit() {
		soft, _, _ = strings.Cut(s.unit.Value("LimitNOFILE"), ":")
	}
	if soft == "" && s.Server != nil {
		if m := openFiles.FindStringSubmatch(s.host.Root.Text(procPath(s.Server.PID, "limits"))); m != nil {
			soft = m[1]
		}
	}
	limit, err := strconv.Atoi(soft)
	switch uring := s.Config.Enum("io_method", "") == "io_uring"; {
	case err != nil && uring:
		soft = "unlimited"
	case err != nil || limit > 128 && !uring:
		return nil
	}
	return []string{"/bin/sh", "-c", `ulimit -Sn "$0" 2>/dev/null || ulimit -Sn "$(ulimit -Hn)"; exec "$@"`, soft}
}
