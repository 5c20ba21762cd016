package postgres

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/systemd"
)

func (s *nextStart) byUnit() bool { return s.Launcher == BySystemd && s.unit != nil }

// byPgCtl reports whether we would run pg_ctl. Nobody knows what will start a stopped cluster that has no launcher.
func (s *nextStart) byPgCtl() bool {
	return s.Launcher == ByPgCtl && s.Server != nil && s.Supervisor == ""
}

// byDebian reports whether the start goes through pg_ctlcluster.
func (s *nextStart) byDebian() bool {
	isWrapper := func(arg string) bool { return filepath.Base(arg) == "pg_ctlcluster" }
	return s.Launcher == byCtlCluster && s.Supervisor == "" ||
		s.Debian != "" && s.byUnit() && slices.ContainsFunc(s.unit.Command(nil), isWrapper)
}

func (s *nextStart) unitMayCreate(dir string) bool { return s.unit != nil && s.unit.MayCreate(dir) }

func (s *nextStart) checkPrograms(context.Context) {
	if s.BinDir == "" {
		return
	}
	if s.need("its server program", s.program("postgres"), unix.X_OK) && (s.byPgCtl() || s.byDebian()) {
		s.need("pg_ctl", s.program("pg_ctl"), unix.X_OK)
	}
}

func (s *nextStart) checkUnit(ctx context.Context) {
	// Discovery passes over a masked unit, though the server that it started runs on.
	if p := s.process; s.host.Systemd != nil && p != nil && p.service != "" && systemd.Masked(s.host.Root, p.service) {
		if state, err := s.host.Systemd.State(ctx, p.service); err == nil && state.MainPID == p.pid {
			s.fail("its unit %s is masked: unmask it", p.service)
		}
	}
	if !s.byUnit() {
		return
	}
	for _, need := range s.unit.Needs() {
		// systemd does all this as root, which we may not be.
		if _, err := s.host.Root.Stat(need.Path); errors.Is(err, fs.ErrNotExist) && len(s.host.Root.Glob(need.Path)) == 0 {
			s.fail("%s in %s needs %s, which does not exist", need.Setting, need.File, need.Path)
		}
	}
	if s.unit.HasOwnChecks() {
		s.cannotCheck("the commands that " + s.Unit + " runs before the server")
	}
}
