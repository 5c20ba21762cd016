// Package configfiles reads a cluster's configuration files, with its owner's rights.
package configfiles

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/hba"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Load loads the settings of the cluster's next start.
func Load(h machine.Host, c *cluster.Cluster) {
	files := h.Files(c.Instance)
	autoConf := filepath.Join(c.DataDir, "postgresql.auto.conf")
	config, err := pgconf.Load(files, c.ConfigFile, autoConf)
	c.Configure(config.With(pgconf.ParseCommandLine(c.Options).Settings), err)
	paths := slices.Collect(maps.Keys(c.Config.Files))
	if c.Patroni != nil {
		c.Patroni.Written = Written(config)
		for _, file := range c.Patroni.Config.Files {
			paths = append(paths, file.Path)
		}
	}
	c.ReadOnly = map[string]error{}
	for _, path := range paths {
		err := files.CanReplace(path)
		if err == nil {
			continue
		}
		// Trusted also trusts whoever asks.
		if os.Geteuid() == 0 && h.Root.Trusted(path) == nil {
			err = cluster.RootsFileError{Err: err}
		}
		c.ReadOnly[path] = err
	}
}

// Written reads huge_pages and huge_page_size as they stand in the main file.
func Written(config pgconf.Config) map[string]string {
	values := map[string]string{}
	for _, s := range config.Settings {
		if s.File == config.Main && (s.Name == "huge_pages" || s.Name == "huge_page_size") {
			values[s.Name] = s.Value
		}
	}
	return values
}

// EditedSince lists the configuration files that have changed after a moment.
func EditedSince(h machine.Host, c *cluster.Cluster, moment time.Time) (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(c.Config.Files)) {
		if info, err := h.Files(c.Instance).Stat(path); err == nil && info.ModTime().After(moment) {
			paths = append(paths, path)
		}
	}
	return paths
}

var includedDir = regexp.MustCompile(`(?mi)^\s*include_(?:dir|if_exists)\W+?'([^']*)'`)

// RemovedSince reports whether an included directory may have lost a file.
func RemovedSince(h machine.Host, c *cluster.Cluster, moment time.Time) bool {
	for path, content := range c.Config.Files {
		for _, m := range includedDir.FindAllSubmatch(content, -1) {
			dir := cluster.InDir(filepath.Dir(path), string(m[1]))
			if info, err := h.Files(c.Instance).Stat(dir); err != nil || info.ModTime().After(moment) {
				return true
			}
		}
	}
	return false
}

// AuthIncludes lists the paths from which pg_hba.conf or pg_ident.conf takes a list of names, or more lines.
func AuthIncludes(files safefile.Root, path string) []string {
	return hba.Read(files, path, cluster.NewestTested).Sources[1:]
}

// DebianStartMode is the word in a Debian cluster's start.conf: auto, manual or disabled.
func DebianStartMode(h machine.Host, c *cluster.Cluster) string {
	for line := range strings.Lines(h.Files(c.Instance).Text(filepath.Join(cluster.DebianDir, c.Debian, "start.conf"))) {
		if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) != "" {
			return strings.TrimSpace(line)
		}
	}
	return "auto"
}

// Lines spells settings for a configuration file.
func Lines(settings ...pgconf.Setting) string {
	escaper := strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`)
	var lines strings.Builder
	for _, s := range settings {
		lines.WriteString(s.Name + " = '" + escaper.Replace(s.Value) + "'\n")
	}
	return lines.String()
}
