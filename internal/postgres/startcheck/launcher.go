package startcheck

import (
	"context"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/systemd"
)

func (s *nextStart) unitMayCreate(dir string) bool {
	return s.UnitFile != nil && s.UnitFile.MayCreate(dir)
}

func (s *nextStart) checkPrograms(context.Context) {
	if s.BinDir == "" {
		return
	}
	if s.need("its server program", s.Path("postgres"), unix.X_OK) && (s.StartsByPgCtl() || s.StartsByDebian()) {
		s.need("pg_ctl", s.Path("pg_ctl"), unix.X_OK)
	}
}

func (s *nextStart) checkUnit(ctx context.Context) {
	// Discovery passes over a masked unit, though the server that it started runs on.
	p := s.Process
	inService := s.host.Systemd != nil && p != nil && p.Service != ""
	if inService && systemd.Masked(s.host.Root, p.Service) {
		if state, err := s.host.Systemd.State(ctx, p.Service); err != nil {
			s.cannotCheck("whether the masked unit " + p.Service + " is its own")
		} else if state.MainPID == p.PID {
			s.fail("its unit %s is masked: unmask it", p.Service)
		}
	}
	if !s.StartsByUnit() {
		return
	}
	for _, need := range s.UnitFile.Needs() {
		// systemd does all this as root, which we may not be.
		if _, err := s.host.Root.Stat(need.Path); errors.Is(err, fs.ErrNotExist) && len(s.host.Root.Glob(need.Path)) == 0 {
			s.fail("%s in %s needs %s, which does not exist", need.Setting, need.File, need.Path)
		}
	}
	if s.UnitFile.HasOwnChecks() {
		s.cannotCheck("the commands that " + s.Unit + " runs before the server")
	}
}
