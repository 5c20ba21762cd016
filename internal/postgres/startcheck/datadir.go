package startcheck

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/size"
)

// requiredDirs are the directories without which a server does not get through a stop and a start.
var requiredDirs = []string{
	"base", "global", "pg_commit_ts", "pg_logical/mappings", "pg_logical/snapshots", "pg_multixact/members",
	"pg_multixact/offsets", "pg_notify", "pg_replslot", "pg_subtrans", "pg_twophase", "pg_wal", "pg_xact",
}

// checkDataDirSetting finds settings or a unit that would start another data directory in this one's place.
func (s *nextStart) checkDataDirSetting(context.Context) {
	// The server has chosen its data directory by the time that it reads postgresql.auto.conf.
	next := s.Home
	why := "its launcher names " + s.Home
	for _, line := range s.Config.Settings {
		if line.Name == "data_directory" && line.File != s.path("postgresql.auto.conf") {
			next = cluster.InDir(s.WorkingDir(), line.Value)
			why = s.Where(line) + " sets data_directory = '" + line.Value + "'"
		}
	}
	own, ownErr := s.files.Stat(s.DataDir)
	other, err := s.files.Stat(next)
	same := err == nil && os.SameFile(own, other)
	if s.Server != nil && ownErr == nil && !same {
		s.fail("it runs on %s, and %s", s.DataDir, why)
	}
}

func (s *nextStart) checkDataDir(context.Context) {
	if info, err := s.files.Stat(s.DataDir); err == nil && info.Mode()&0o027 != 0 {
		s.fail("the data directory has mode %04o, where only 0700 and 0750 are accepted", info.Mode().Perm())
	}
	s.need("the data directory", s.DataDir, unix.W_OK)
	// A power cut can leave the lock file empty. So is it for a moment in every start, and pg_ctlcluster removes it.
	lock, err := s.files.Stat(s.path("postmaster.pid"))
	longEmpty := err == nil && lock.Size() == 0 && time.Since(lock.ModTime()) > time.Minute
	if longEmpty && s.Server == nil && !s.StartsByDebian() {
		s.fail("the lock file %s is empty: remove it", s.path("postmaster.pid"))
	}
}

// checkRequiredFiles covers a data directory of a layout that we know.
func (s *nextStart) checkRequiredFiles(context.Context) {
	if !s.control.Known() {
		return
	}
	dirs := slices.Clone(requiredDirs)
	if s.Config.Enum("dynamic_shared_memory_type", "") == "mmap" {
		dirs = append(dirs, "pg_dynshmem")
	}
	if s.recovers() {
		dirs = append(dirs, "pg_tblspc")
	}
	for _, dir := range dirs {
		if target, err := s.files.Readlink(s.path(dir)); err == nil && !s.has(dir) {
			s.fail("%s is a link to %s, which cannot be reached", s.path(dir), target)
		} else if s.Version > cluster.NewestTested && !s.has(dir) {
			s.cannotTell("whether it starts without " + s.path(dir) + ", which earlier versions need")
		} else {
			s.need("a directory that every start needs", dir, unix.R_OK|unix.X_OK)
		}
	}
	for _, name := range []string{pgcontrol.Path, "postmaster.opts", "pg_wal", "pg_logical"} {
		if s.has(name) {
			s.need("a file that every start writes", name, unix.W_OK)
		}
	}
}

// checkSpace finds a full file system, on which the shutdown checkpoint fails, and then the recovery from that.
func (s *nextStart) checkSpace(context.Context) {
	const checkpointFiles, walSegment size.Bytes = 4 << 10, 16 << 20
	if free, err := s.files.Free(s.DataDir); err == nil && size.Bytes(free) < checkpointFiles {
		s.fail("the file system of %s is full", s.DataDir)
	} else if free, err := s.files.Free(s.path("pg_wal")); err == nil && size.Bytes(free) < walSegment {
		// Recycled segments may well be enough.
		s.cannotCheck("room for its WAL, which has " + size.Bytes(free).String() + " left")
	}
}

// canCreate reports whether the owner could make dir, with any directories above it.
func (s *nextStart) canCreate(dir string) bool {
	err := s.files.Access(dir, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) && dir != "/" {
		return s.canCreate(filepath.Dir(dir))
	}
	return err == nil
}
