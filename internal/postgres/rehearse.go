package postgres

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Rehearsal is what a restart would run into, apart from huge pages.
type Rehearsal struct {
	// Faults would keep any start from working, with or without huge pages.
	Faults []error
	// Unchecked names what could stop a start and could not be looked at.
	Unchecked []string
	// PageSizeErr says why the binary rejects the wanted huge_page_size.
	PageSizeErr error
}

// startChecks are in the order in which a start meets them. None writes to the data directory.
var startChecks = []func(*nextStart, context.Context){
	(*nextStart).checkUnit,
	(*nextStart).checkDebian,
	(*nextStart).checkPrograms,
	(*nextStart).checkDataDirSetting,
	(*nextStart).checkDataDir,
	(*nextStart).checkRequiredFiles,
	(*nextStart).checkSpace,
	(*nextStart).checkTLSKey,
	(*nextStart).checkMemory,
	(*nextStart).checkLogCollector,
	(*nextStart).checkAddresses,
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

// Rehearse checks, beside the running server, whether it could be started again.
// pageSize is the huge_page_size that would be set, or 0.
func (h Host) Rehearse(ctx context.Context, c *Cluster, pageSize size.PageSize) Rehearsal {
	if c.ConfigErr != nil || !canActAs(c.Owner) {
		return Rehearsal{}
	}
	s := &nextStart{Cluster: c, host: h, files: h.files(c.Instance)}
	s.control = s.readPositions()
	for _, check := range startChecks {
		check(s, ctx)
	}
	s.found.Faults = append(s.found.Faults, h.overrideFaults(ctx, c)...)
	if pageSize != 0 {
		_, s.found.PageSizeErr = h.Show(ctx, c.Instance, "huge_page_size", "-c", "huge_page_size="+pageSize.String())
	}
	return s.found
}

// nextStart is a cluster under rehearsal. Its measurement is made at the same time, so no check may read that.
type nextStart struct {
	*Cluster
	host Host
	// files is the tree as the owner sees it.
	files   safefile.Root
	control controlPositions
	found   Rehearsal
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

// need fails unless the owner can use path in the given unix.R_OK, W_OK and X_OK ways.
func (s *nextStart) need(what, path string, mode uint32) bool {
	err := s.files.Access(inDir(s.DataDir, path), mode)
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
	own, _ := s.host.Root.Readlink("/proc/self/ns/mnt")
	other, err := s.host.Root.Readlink(procPath(pid, "ns/mnt"))
	return err == nil && own == other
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
