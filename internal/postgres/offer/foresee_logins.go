package offer

import (
	"context"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/probe"
	"github.com/pghuge/pghuge/internal/proc"
)

// checkLocales finds the databases whose locale a new process cannot load. The running postmaster may still have it
// mapped, and so its backends too.
func (f *forecast) checkLocales(ctx context.Context) {
	all, known := f.said.databases()
	if !known {
		f.cannotCheck("the locales of its databases")
	}
	lacksLocale := once(func(locale string) bool { return f.lacksLocale(ctx, locale) })
	loadsNow := once(func(locale string) bool { return f.loadsNow(ctx, locale) })
	lacksICU := once(func(locale string) bool { return f.lacksICU(ctx, locale) })
	for _, d := range all {
		locales := []string{d.kind.collate, d.kind.ctype}
		at := slices.IndexFunc(locales, lacksLocale)
		switch {
		case at >= 0 && !d.inUse && !loadsNow(locales[at]):
			service := cluster.Service{Kind: cluster.DatabaseService, Name: d.name}
			why := fmt.Sprintf("its locale %q is not on this host", locales[at])
			f.found.Broken = append(f.found.Broken, cluster.Loss{Service: service, Why: why})
		case at >= 0:
			f.atRisk(cluster.DatabaseService, d.name, "its locale %q is no longer on this host", locales[at])
		case d.kind.icuLocale != "" && lacksICU(d.kind.icuLocale):
			f.atRisk(cluster.DatabaseService, d.name, "its programs have been replaced, and now lack its ICU locale %q", d.kind.icuLocale)
		}
	}
}

// once remembers each answer.
func once(ask func(string) bool) func(string) bool {
	known := map[string]bool{}
	return func(question string) bool {
		if _, asked := known[question]; !asked {
			known[question] = ask(question)
		}
		return known[question]
	}
}

func (f *forecast) lacksLocale(ctx context.Context, locale string) bool {
	// A start fails without the locales that its settings name, and the check of the start finds that.
	loadedAtStart := []string{"C", "POSIX"}
	for _, name := range []string{"lc_monetary", "lc_numeric", "lc_time"} {
		loadedAtStart = append(loadedAtStart, f.Config.Value(name, "C"))
	}
	loads := func(locale string) bool {
		_, err := probe.Show(ctx, f.host, f.Instance, "lc_time", "-c", "lc_time="+locale)
		return err == nil
	}
	if slices.Contains(loadedAtStart, locale) || loads(locale) {
		return false
	}
	if !loads("C") {
		f.cannotCheck("the locales of its databases")
		return false
	}
	return true
}

// loadsNow reports whether a backend of the running server can load a locale. It is true where that cannot be asked.
func (f *forecast) loadsNow(ctx context.Context, locale string) bool {
	statement := fmt.Sprintf("select set_config('lc_time', convert_from(decode('%s', 'hex'), 'SQL_ASCII'), true)",
		hex.EncodeToString([]byte(locale)))
	said := ask(ctx, f.login, statement)
	_, loaded := said.rows(statement)
	return loaded || said.loginErr != nil
}

// lacksICU asks initdb, which opens the locale before it finds that it cannot make its directory.
// ICU's locales are part of its library, so only a replaced program or library can have lost one.
func (f *forecast) lacksICU(ctx context.Context, locale string) bool {
	if !proc.Of(f.host.Root, f.Server.PID).RunsReplacedCode() {
		return false
	}
	passes := func(options ...string) bool {
		args := append([]string{"--pgdata=/dev/null/none", "--locale=C", "--encoding=UTF8"}, options...)
		result, _ := f.host.Run.Run(ctx, f.Command("initdb", args...))
		return strings.Contains(result.Stdout, "text search configuration")
	}
	if passes("--locale-provider=icu", "--icu-locale="+locale) {
		return false
	}
	if !passes() {
		f.cannotCheck("the ICU locales of its databases")
		return false
	}
	return true
}

// checkLibraries finds a library that each new session has to load, and that is not there. Open sessions have it.
func (f *forecast) checkLibraries() {
	settings := [][]string{
		{"", "session_preload_libraries", f.Config.Value("session_preload_libraries", "")},
		{"", "local_preload_libraries", f.Config.Value("local_preload_libraries", "")},
	}
	overrides, _ := f.said.rows(preloadQuery)
	libDir := sync.OnceValue(f.libDir)
	for _, row := range append(settings, overrides...) {
		for _, library := range pgconf.SplitList(row[2]) {
			if library == "" {
				continue
			}
			if libDir() == "" {
				f.cannotCheck("the libraries of " + row[1])
				continue
			}
			if f.hasLibrary(libDir(), row[1], library) {
				continue
			}
			kind := cluster.DatabaseService
			if row[0] == "" {
				kind = cluster.LoginService
			}
			f.atRisk(kind, row[0], "%s names the library %q, which is not on this host", row[1], filepath.Base(library))
		}
	}
}

// libDir is what $libdir stands for, or "". It is known by a library that every installation has.
func (f *forecast) libDir() string {
	for _, dir := range []string{"../lib", "../lib/postgresql", "../lib64", "../lib64/pgsql", "../lib/pgsql"} {
		if dir = filepath.Join(f.BinDir, dir); f.host.Files(f.Instance).Exists(dir + "/plpgsql.so") {
			return dir
		}
	}
	return ""
}

// hasLibrary searches as the server does.
func (f *forecast) hasLibrary(libDir, setting, library string) bool {
	paths := []string{library}
	if !strings.Contains(library, "/") {
		dirs := filepath.SplitList(f.Config.Value("dynamic_library_path", "$libdir"))
		if setting == "local_preload_libraries" {
			dirs = []string{"$libdir/plugins"}
		}
		for _, dir := range dirs {
			paths = append(paths, dir+"/"+library)
		}
	}
	files := f.host.Files(f.Instance)
	return slices.ContainsFunc(paths, func(path string) bool {
		path = cluster.InDir(f.DataDir, strings.Replace(path, "$libdir", libDir, 1))
		return files.Access(path, unix.R_OK) == nil || files.Access(path+".so", unix.R_OK) == nil
	})
}
