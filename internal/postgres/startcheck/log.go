package startcheck

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
)

// checkLogCollector covers the collector's first files, which the postmaster opens itself.
func (s *nextStart) checkLogCollector(context.Context) {
	if !s.Config.Bool("logging_collector", false) {
		return
	}
	dir := cluster.InDir(s.DataDir, s.Config.Value("log_directory", "log"))
	if _, err := s.files.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if !s.unitMayCreate(dir) {
			s.need("log_directory", filepath.Dir(dir), unix.W_OK) // the server makes the last level
		}
		return
	}
	first := filepath.Join(dir, s.logFileName())
	files := []string{first}
	for _, format := range []string{"csv", "json"} {
		if strings.Contains(strings.ToLower(s.Config.Value("log_destination", "")), format+"log") {
			files = append(files, strings.TrimSuffix(first, ".log")+"."+format)
		}
	}
	for _, file := range files {
		parent := filepath.Dir(file)
		if strings.Contains(parent, "%") {
			parent = dir
		}
		if s.files.Exists(file) {
			s.need("the log file", file, unix.W_OK)
		} else if !s.need("log_directory", parent, unix.W_OK|unix.X_OK) {
			return
		}
	}
}

// logFileName is log_filename for a start at this moment. Escapes finer than the hour stay, and so match no file.
func (s *nextStart) logFileName() string {
	name := s.Config.Value("log_filename", "postgresql-%Y-%m-%d_%H%M%S.log")
	zone, err := time.LoadLocation(s.Config.Value("log_timezone", "UTC"))
	if err != nil {
		return name
	}
	now := time.Now().In(zone)
	return strings.NewReplacer(
		"%Y", now.Format("2006"), "%m", now.Format("01"), "%d", now.Format("02"), "%H", now.Format("15"),
		"%a", now.Format("Mon"), "%A", now.Format("Monday"), "%b", now.Format("Jan"), "%F", now.Format(time.DateOnly),
	).Replace(name)
}
