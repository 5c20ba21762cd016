// Package startcheck checks, beside a running server, whether it could be started again.
package startcheck

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// startChecks are in the order in which a start meets them. None writes to the data directory.
var startChecks = []func(*nextStart, context.Context){
	(*nextStart).checkUnit,
	(*nextStart).checkDebian,
	(*nextStart).checkPrograms,
	(*nextStart).checkDataDirSetting,
	(*nextStart).checkDataDir,
	(*nextStart).checkRequiredFiles,
	(*nextStart).checkSpace,
	(*nextStart).checkTLSHosts,
	(*nextStart).checkTLSKey,
	(*nextStart).checkMemory,
	(*nextStart).checkLogCollector,
	(*nextStart).checkAddresses,
	(*nextStart).checkFirewall,
	(*nextStart).checkSockets,
	(*nextStart).trial,
	(*nextStart).checkRole,
	(*nextStart).checkRestoreCommand,
	(*nextStart).checkTimeline,
	(*nextStart).checkSlots,
	(*nextStart).checkOrigins,
	(*nextStart).checkPrepared,
	(*nextStart).checkStandbyLimits,
	(*nextStart).checkTablespaces,
	(*nextStart).checkRecoveryTarget,
}

// Run checks, beside the running server, whether it could be started again.
// pageSize is the huge_page_size that would be set, or 0.
func Run(ctx context.Context, h probe.Prober, c *cluster.Cluster, pageSize size.PageSize) cluster.StartCheck {
	if c.ConfigErr != nil || !machine.CanActAs(c.Owner) {
		return cluster.StartCheck{}
	}
	s := &nextStart{Cluster: c, Config: h.Settings(ctx, c), host: h, files: h.Files(c.Instance)}
	var err error
	// The trial rejects a file that cannot be read at all.
	if s.control, err = pgcontrol.ReadBody(ctx, h.Host, c.Instance); err != nil {
		s.cannotTell(fmt.Sprintf("its role and timeline, as its pg_control has an unknown layout (%v)", err))
	}
	for _, check := range startChecks {
		check(s, ctx)
	}
	if len(s.Config.Unknown) > 0 {
		s.cannotTell("the default of " + strings.Join(s.Config.Unknown, ", ") + ", which `postgres -C` does not give")
	}
	s.found.Faults = append(s.found.Faults, overrideFaults(ctx, h.Host, c)...)
	if pageSize != 0 {
		_, s.found.PageSizeErr = probe.Show(ctx, h.Host, c.Instance, "huge_page_size", "-c", "huge_page_size="+pageSize.String())
	}
	return s.found
}

// nextStart is a cluster whose next start is being checked. Its measurement is made at the same time, so no check may read that.
type nextStart struct {
	*cluster.Cluster
	// Config hides the cluster's, so that no check assumes a default for a version that is not tested.
	Config *probe.Settings
	host   probe.Prober
	// files is the tree as the owner sees it.
	files   safefile.Root
	control pgcontrol.Body
	hosts   tlsHosts
	found   cluster.StartCheck
}

// fail takes evidence that the start would fail. A check that merely could not look calls cannotCheck.
func (s *nextStart) fail(format string, args ...any) {
	s.found.Faults = append(s.found.Faults, fmt.Errorf(format, args...))
}

func (s *nextStart) cannotCheck(what string) {
	if !slices.Contains(s.found.Unchecked, what) {
		s.found.Unchecked = append(s.found.Unchecked, what)
	}
}

// cannotTell is cannotCheck for what decides whether the server comes back as it was. It keeps the restart pending.
func (s *nextStart) cannotTell(what string) {
	s.cannotCheck(what)
	s.found.Unknown = append(s.found.Unknown, what)
}

// need fails unless the owner can use path in the given unix.R_OK, W_OK and X_OK ways.
func (s *nextStart) need(what, path string, mode uint32) bool {
	err := s.files.Access(cluster.InDir(s.DataDir, path), mode)
	switch {
	case errors.Is(err, unix.EROFS) && !s.sharesMounts():
		s.cannotCheck("whether it can write where pghuge's own mounts are read-only")
	case err != nil:
		s.fail("%s: %w", what, err)
		return false
	}
	return true
}

// sharesMounts reports whether we see the server's mounts. In a unit with ProtectSystem we do not.
func (s *nextStart) sharesMounts() bool {
	pid := 1
	if s.Server != nil {
		pid = s.Server.PID
	}
	other := proc.Of(s.host.Root, pid).Namespace("mnt")
	return other != "" && other == proc.Self(s.host.Root).Namespace("mnt")
}

var plainCommand = regexp.MustCompile(`^([\w/.:=@,+ %-]|"[\w/.%-]*"|'[\w/.%-]*')+$`)

// plainWords splits a setting that is a shell command, if that runs just one program and nothing is expanded.
func (s *nextStart) plainWords(name string) []string {
	if line := s.Config.Value(name, ""); plainCommand.MatchString(line) {
		return strings.Fields(line)
	}
	return nil
}

// lacks reports whether a word of such a command is a path that the owner cannot use.
func (s *nextStart) lacks(word string, mode uint32) bool {
	return filepath.IsAbs(word) && !strings.ContainsAny(word, `%"'`) && s.files.Access(word, mode) != nil
}

func (s *nextStart) path(name string) string { return filepath.Join(s.DataDir, name) }

func (s *nextStart) has(name string) bool { return s.files.Exists(s.path(name)) }

// up reports whether a server runs that has finished starting.
func (s *nextStart) up() bool { return s.Server != nil && s.Server.Ready() }

// setting words a value for a message, with the place that sets it. It is not for one that may hold a secret.
func (s *nextStart) setting(name string, value any) string {
	where := "the default"
	if line, set := s.Config.Lookup(name); set {
		where = s.Where(line)
	}
	return fmt.Sprintf("%s = %v (%s)", name, value, where)
}
