package settings

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/plan"
)

// edits is where the configuration may differ from what the server has read. It settles what values cannot.
type edits struct {
	// files has changed since then, and options names the settings whose place on the command line has.
	files, options []string
	// digest stands for the files' settings and the moment of that reading. It is "" if files is not empty.
	digest string
}

func (e edits) any() bool { return len(e.files)+len(e.options) > 0 }

// cover reports whether the server may not have read a line as it is.
func (e edits) cover(line pgconf.Setting) bool {
	return slices.Contains(e.files, line.File) || slices.Contains(e.options, line.Name)
}

// findEdits goes by the files' times. Where an earlier run saw the same settings unedited, the edit since was pghuge's own.
func (s *comparison) findEdits(loaded time.Time, earlier []string) (e edits) {
	if loaded.IsZero() {
		loaded = s.started()
	}
	content := fmt.Appendln(nil, s.Server.PID, loaded.UnixMicro())
	for _, line := range s.next.Settings {
		if line.File != "" && !slices.Contains(ours, line.Name) {
			content = fmt.Appendf(content, "%q %q\n", line.Name, line.Value)
		}
	}
	if digest := plan.Digest(content); slices.Contains(earlier, digest) {
		e.digest = digest
	} else if e.files = s.editedSince(loaded); e.files == nil {
		e.digest = digest
	}
	for _, line := range slices.Concat(s.given.Settings, s.next.Settings) {
		if line.File == "" && s.isCompared(line.Name) && !s.keepsOption(line.Name) {
			e.options = append(e.options, line.Name)
		}
	}
	return e
}

// keepsOption reports whether the next start spells a setting as the running server's command line does.
func (s *comparison) keepsOption(name string) bool {
	given, wasGiven := s.given.Lookup(name)
	line, set := s.next.Lookup(name)
	return wasGiven && set && given.Value == line.Value
}

// started is just after the server has read its files. postmaster.pid has whole seconds only.
func (s *comparison) started() time.Time {
	info, err := s.host.Files(s.Instance).Stat(filepath.Join(s.DataDir, "postmaster.opts"))
	if err != nil {
		return s.Server.Started.Add(time.Second)
	}
	return info.ModTime()
}

var optionalInclude = regexp.MustCompile(`(?mi)^\s*include_(dir|if_exists)\W+?'([^']*)'`)

// editedSince lists the files that have changed, and the directories from which an included one may have gone.
func (s *comparison) editedSince(moment time.Time) (edited []string) {
	paths := map[string]bool{}
	for _, line := range s.next.Settings {
		paths[line.File] = true
	}
	for path, content := range s.Config.Files {
		paths[path] = true
		for _, match := range optionalInclude.FindAllSubmatch(content, -1) {
			included := cluster.InDir(filepath.Dir(path), string(match[2]))
			if !s.host.Files(s.Instance).Exists(included) {
				included = filepath.Dir(included)
			}
			paths[included] = true
		}
	}
	delete(paths, "")
	delete(paths, s.DataDir) // the server itself changes it
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if s.host.Files(s.Instance).ChangedSince(path, moment) {
			edited = append(edited, path)
		}
	}
	return edited
}
