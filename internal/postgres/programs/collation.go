package programs

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// provider is a library that sorts text. An index that was built with one version can give wrong results with another.
type provider struct {
	// name is what --accept takes, and letter the value of pg_database.datlocprovider.
	name, label, letter string
	// file picks the mapped file whose content has the version, and version finds it there.
	file, version *regexp.Regexp
}

var (
	libc = provider{
		name: "libc", label: "the C library", letter: "c",
		file:    regexp.MustCompile(`^libc(\.so\.6|-[\d.]+\.so)$`),
		version: regexp.MustCompile(`release version (\d+\.\d+)`),
	}
	// Each major version of ICU has a file name of its own, so only another program brings another.
	icu = provider{name: "libicu", label: "ICU", letter: "i", version: regexp.MustCompile(`libicui18n\.so\.(\d+)`)}
)

// collationChanges reads no file and logs in nowhere unless the C library or the program has been replaced.
func collationChanges(ctx context.Context, h machine.Host, c *cluster.Cluster, d disk) (changes []cluster.Change) {
	process := proc.Of(h.Root, c.Server.PID)
	program, _ := process.Program()
	nextProgram, _ := d.files.Resolve(c.Path("postgres"))
	for _, file := range d.code {
		var p provider
		var next string
		switch {
		case libc.file.MatchString(filepath.Base(file.Path)) && d.how(file) != "":
			p = libc
			next = filepath.Join(filepath.Dir(file.Path), "libc.so.6")
		case file.Path == program && (d.how(file) != "" || nextProgram != program):
			p = icu
			next = nextProgram
		default:
			continue
		}
		from := p.versionIn(h.Root, process.Behind(file))
		to := p.versionIn(d.files, next)
		if from != "" && to != "" && from != to {
			changes = append(changes, p.change(ctx, h, c, from, to))
		}
	}
	return changes
}

func (p provider) versionIn(files safefile.Root, path string) string {
	const largestProgram = 128 << 20
	file, err := files.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	content, _ := io.ReadAll(io.LimitReader(file, largestProgram))
	if match := p.version.FindSubmatch(content); match != nil {
		return string(match[1])
	}
	return ""
}

// Before version 15 every database sorts by the C library, and none records a version.
const databasesQuery = `
select coalesce(to_jsonb(d) ->> 'datlocprovider', 'c'), datname, to_jsonb(d) ->> 'datcollversion'
  from pg_database d
 where datallowconn and (to_jsonb(d) ->> 'datlocprovider' = 'i' or datcollate::text !~* '^(c|posix)(\..*)?$')
 order by datistemplate, oid`

func (p provider) change(ctx context.Context, h machine.Host, c *cluster.Cluster, from, to string) cluster.Change {
	change := cluster.Change{Name: p.name, What: fmt.Sprintf("version %s of %s (now %s)", to, p.label, from)}
	rows, err := h.Login(ctx, c.Instance, c.Server).Query(ctx, databasesQuery)
	databases := slices.DeleteFunc(rows.Of(p.letter), func(row []string) bool { return row[1] == to })
	const risk = "its indexes on text may give wrong results until they are rebuilt"
	switch {
	case err != nil:
		change.Harm = "if a database sorts by it, " + risk
		change.Unknown = true
	case len(databases) > 0:
		change.Harm = fmt.Sprintf("the database %q sorts by it, so %s", databases[0][0], risk)
	default:
		return change
	}
	change.Fix = "Plan a REINDEX for after the restart."
	return change
}
