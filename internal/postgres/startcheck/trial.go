package startcheck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/proc"
)

// trial lets a small postmaster go as far as it can without data: through its settings, the TLS files,
// shared memory, a socket and pg_hba.conf, to the point where it finds no WAL.
func (s *nextStart) trial(ctx context.Context) {
	hba, ident := s.AuthFilePaths()
	settings := []string{
		"huge_pages=off", "shared_buffers=1MB", "wal_buffers=64kB", "max_locks_per_transaction=10",
		"max_pred_locks_per_transaction=10", "track_activity_query_size=100",
		// The measurement has loaded the libraries, and here they could start workers.
		"shared_preload_libraries=", "log_min_messages=warning",
		"hba_file=" + hba, "ident_file=" + ident,
		"unix_socket_group=" + s.trialSocketGroup(),
	}
	if s.Version >= 14 {
		settings = append(settings, "min_dynamic_shared_memory=0")
	}
	p := probe.Spec{
		Wrapper: s.withFileLimit(), Settings: append(settings, s.trialTLS()...), Answered: foundNoWAL,
		Furnished: len(s.hosts.files) > 0, Reads: slices.Concat(s.hosts.configs, s.hosts.files),
	}
	result, err := s.host.Probe(ctx, s.Cluster, p)
	switch log := result.Stderr; {
	case foundNoWAL(result):
	case errors.Is(err, command.ErrTimeout) || ctx.Err() != nil:
		s.untried("did not finish in time")
	case !gaveUp.MatchString(log) || crowded.MatchString(log):
		s.untried("could not be run")
	default:
		s.fail("%w", censor.For(ctx, s.host.Host, s.Instance).WithComplaint(err, log))
	}
}

// untried notes a trial without a result. For a version whose start-up rules we do not know, it was the main evidence.
func (s *nextStart) untried(why string) {
	what := "a trial start, which " + why
	if s.Tested() {
		s.cannotCheck(what)
	} else {
		s.cannotTell(what)
	}
}

func foundNoWAL(r command.Result) bool {
	return strings.Contains(r.Stderr, "startup process") || strings.Contains(r.Stderr, `WAL directory "pg_wal"`)
}

// gaveUp matches the server's last words, which before its log is set up, and from the loader, have no severity.
var gaveUp = regexp.MustCompile(`(?m)\b(FATAL|PANIC): |^\S*postgres: `)

// crowded matches a lack of something that the running server holds, and would have given back by then.
var crowded = regexp.MustCompile(`Cannot allocate memory|Resource temporarily unavailable|No space left on device`)

// trialSocketGroup is unix_socket_group, unless the real start may have a way to that group that the trial lacks.
func (s *nextStart) trialSocketGroup() string {
	dirs := slices.DeleteFunc(s.socketDirs(), isAbstract)
	if len(dirs) == 0 && s.Config.Value("unix_socket_directories", "unset") != "unset" {
		return ""
	}
	if s.Server == nil && s.UnitFile != nil && s.UnitFile.Value("Group")+s.UnitFile.Value("SupplementaryGroups") != "" {
		return ""
	}
	for _, dir := range dirs {
		// A file may keep the group that it inherits, even one that its owner is not in.
		if info, err := s.files.Stat(cluster.InDir(s.DataDir, dir)); err == nil && info.Mode()&fs.ModeSetgid != 0 {
			if gid := int(info.Sys().(*syscall.Stat_t).Gid); gid != s.Owner.GID && !slices.Contains(s.Owner.Groups, gid) {
				return ""
			}
		}
	}
	return s.Config.Value("unix_socket_group", "")
}

// withFileLimit is a wrapper that gives the trial the server's limit on open files, where that can matter:
// a postmaster needs about 60, and with io_uring one more for each process that it may have.
func (s *nextStart) withFileLimit() []string {
	var soft string
	if s.StartsByUnit() {
		soft, _, _ = strings.Cut(s.UnitFile.Value("LimitNOFILE"), ":")
	}
	if soft == "" && s.Server != nil {
		if limits := proc.Of(s.host.Root, s.Server.PID).Limits(); len(limits) > unix.RLIMIT_NOFILE {
			soft = fmt.Sprint(limits[unix.RLIMIT_NOFILE].Cur)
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
