package postgres

import (
	"path/filepath"
	"regexp"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
)

// AuthFile is pg_hba.conf, pg_ident.conf, or a file that one of them includes. A restart activates an edit of it.
type AuthFile struct {
	Content []byte
	// Loaded says that the running server is known to have read it as it is.
	Loaded bool
}

// authFiles reads them by path, for a server that has last read them at loaded or later.
func (h Host) authFiles(c *Cluster, loaded time.Time) map[string]AuthFile {
	s, all := &nextStart{Cluster: c, host: h, files: h.files(c.Instance)}, map[string]AuthFile{}
	for _, main := range []string{s.authFile("hba_file", "pg_hba.conf"), s.authFile("ident_file", "pg_ident.conf")} {
		for _, path := range append(authIncludes(s.files, main), main) {
			content, err := s.files.ReadFile(path)
			if info, statErr := s.files.Stat(path); err == nil && statErr == nil {
				all[path] = AuthFile{content, !info.ModTime().After(loaded)}
			}
		}
	}
	return all
}

var authInclude = regexp.MustCompile(`(?m)^[^#\n]*?(?:@|^\s*include\w*\s+)"?([^\s",]+)`)

// authIncludes lists the paths from which such a file takes a list of names, or more lines.
func authIncludes(files safefile.Root, path string) (paths []string) {
	for _, m := range authInclude.FindAllStringSubmatch(files.Text(path), -1) {
		included := inDir(filepath.Dir(path), m[1])
		paths = append(append(paths, included), files.Glob(included+"/*")...)
	}
	return paths
}
