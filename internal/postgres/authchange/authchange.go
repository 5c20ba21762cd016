// Package authchange finds the edits of pg_hba.conf and pg_ident.conf that a running server has not loaded, and whom
// they would shut out.
//
// The rules that the server runs with are no longer in any file. So the new ones are judged by what is known of each
// client, and by what the running server asks of a connection like it.
package authchange

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/hba"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Name is what --accept takes for all of these files, since they decide a login together.
const Name = "pg_hba.conf"

// Find logs in only if a file that could matter has changed since the server's start.
func Find(ctx context.Context, h machine.Host, c *cluster.Cluster) cluster.ChangeList {
	if c.Server == nil || c.ConfigErr != nil || c.Closed {
		return cluster.ChangeList{}
	}
	files := h.Files(c.Instance)
	hbaPath, identPath := c.AuthFilePaths()
	rules := hba.Read(files, hbaPath, c.Version).Rules()
	maps := hba.Read(files, identPath, c.Version).Maps()
	if !files.Exists(identPath) && slices.ContainsFunc(rules.All, func(rule hba.Rule) bool { return rule.Map != "" }) {
		maps.Sources = append(maps.Sources, filepath.Dir(identPath)) // only that shows when the file went
	}
	started := postmaster.LastStart(h, c.Instance)
	changedSinceStart := changed(files, slices.Concat(rules.Sources, maps.Sources), started)
	if changedSinceStart == nil && !mayHaveMoved(files, c, started) {
		return cluster.ChangeList{}
	}

	server := ask(ctx, h.Login(ctx, c.Instance, c.Server), c.Version)
	edited := slices.Concat(
		server.hba.unloaded(files, rules.File, started, server.loaded),
		server.ident.unloaded(files, maps.File, started, server.loaded))
	if edited == nil {
		return cluster.ChangeList{}
	}
	if server.ident.faulty && server.ident.path == identPath {
		maps.Err = fmt.Errorf("the server finds a fault in %s", identPath)
	}
	rules.Networks = proc.Networks()
	j := judge{rules: rules, maps: maps, server: server, door: newDoor(h, c)}
	verdict := j.all(ctx, connected(ctx, h, c, server))

	change := cluster.Change{Name: Name, What: "an edit of " + briefly(edited, ", ")}
	if server.loaded.IsZero() {
		change.What += ", unless it has been reloaded"
	}
	change.Harm, change.Unknown = verdict.harm()
	if change.Harm != "" {
		change.Fix = "Correct the file, or reload the server to try the edit while it can still be taken back."
	}
	return cluster.ChangeList{Found: []cluster.Change{change}, Unchecked: verdict.unchecked}
}

// changed picks the paths that have changed after a moment. A missing file that was missing then has not.
func changed(files safefile.Root, paths []string, moment time.Time) (picked []string) {
	for _, path := range paths {
		if !slices.Contains(picked, path) && files.Exists(path) && files.ChangedSince(path, moment) {
			picked = append(picked, path)
		}
	}
	return picked
}

// mayHaveMoved reports whether hba_file or ident_file could name another file than at the start.
func mayHaveMoved(files safefile.Root, c *cluster.Cluster, started time.Time) bool {
	running := cluster.Instance{Options: c.Options}
	if c.Process != nil {
		running.Options = c.Process.Args[min(1, len(c.Process.Args)):]
	}
	for _, setting := range []string{"hba_file", "ident_file"} {
		if running.Option(setting) != c.Option(setting) {
			return true
		}
	}
	for path := range c.Config.Files {
		if files.ChangedSince(path, started) {
			return true
		}
	}
	return false
}

// unloaded lists those of a file's sources that the server is not known to have loaded as they are.
func (running fileInUse) unloaded(files safefile.Root, next *hba.File, started, reloaded time.Time) []string {
	path := next.Sources[0]
	if running.path != "" && running.path != path {
		return []string{path}
	}
	// A reload that finds a fault keeps the old rules, and moves pg_conf_load_time() all the same.
	if reloaded.IsZero() || running.faulty || next.Err != nil {
		return changed(files, next.Sources, started)
	}
	return changed(files, next.Sources, reloaded)
}

// briefly joins the first few items.
func briefly(items []string, separator string) string {
	const most = 3
	if len(items) > most {
		return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
	}
	return strings.Join(items, separator)
}
