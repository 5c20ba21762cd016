package pgconf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	mainPath = "/pg/postgresql.conf"
	autoPath = "/data/postgresql.auto.conf"
)

// tree is a Source of contents by path. A directory exists if a file is below it.
type tree map[string]string

// failures are contents that make reading the file fail.
var failures = map[string]error{"<denied>": syscall.EACCES, "<broken>": syscall.EIO}

func (t tree) ReadFile(name string) ([]byte, error) {
	content, ok := t[name]
	if !ok {
		return nil, fmt.Errorf("cannot open %s: %w", name, fs.ErrNotExist)
	}
	if err := failures[content]; err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return []byte(content), nil
}

func (t tree) ListFiles(dir string) ([]string, error) {
	var names []string
	var err error = &fs.PathError{Op: "open", Path: dir, Err: syscall.ENOENT}
	for name := range t {
		if rest, ok := strings.CutPrefix(name, path.Clean(dir)+"/"); ok {
			err = nil
			if !strings.Contains(rest, "/") {
				names = append(names, rest)
			}
		}
	}
	return names, err
}

func loadText(content string) (Config, error) { return Load(tree{mainPath: content}, mainPath, "") }

// nested has includes that nest depth deep.
func nested(depth int) tree {
	t, name := tree{}, mainPath
	for i := range depth {
		t[name] = fmt.Sprintf("include '%d.conf'", i+1)
		name = fmt.Sprintf("/pg/%d.conf", i+1)
	}
	t[name] = "a=deep"
	return t
}

func TestLoadOrder(t *testing.T) {
	for name, tc := range map[string]struct {
		files tree
		want  string
	}{
		"an include stands where its line is": {tree{mainPath: "a=1\nINCLUDE = 'x'\na=3", "/pg/x": "a=2"}, "1 2 3"},
		"relative to the including file": {
			tree{mainPath: "include 'd/x'", "/pg/d/x": "include y\ninclude '../y'", "/pg/d/y": "a=1", "/pg/y": "a=2"},
			"1 2"},
		"absolute":            {tree{mainPath: "include '/x'", "/x": "a=1"}, "1"},
		"the same file twice": {tree{mainPath: "include x\na=2\ninclude x", "/pg/x": "a=1"}, "1 2 1"},
		"optional files": {
			tree{mainPath: "include_if_exists x\ninclude_if_exists y\ninclude_if_exists z", "/pg/y": "a=1",
				"/pg/z": "<denied>"}, "1"},
		"a directory in byte order": {tree{
			mainPath: "include_dir 'd/'", "/pg/d/10.conf": "a=1", "/pg/d/9.conf": "a=2", "/pg/d/Z.conf": "a=3",
			"/pg/d/a.conf": "a=4",
		}, "1 2 3 4"},
		"what a directory skips": {tree{
			mainPath: "include_dir d", "/pg/d/.x.conf": "a=1", "/pg/d/.conf": "a=2", "/pg/d/x.conf~": "a=3",
			"/pg/d/x.CONF": "a=4", "/pg/d/sub.conf/x.conf": "a=5",
		}, ""},
		"ten deep":                {nested(10), "deep"},
		"auto.conf is last":       {tree{mainPath: "a=1", autoPath: "a=2\ninclude x", "/data/x": "a=3"}, "1 2 3"},
		"escapes":                 {tree{mainPath: `a='\1011\b\f\r\8'` + "\n" + `a='x\0y'`}, "A1\b\f\r8 x"},
		"bytes that aren't UTF-8": {tree{mainPath: "\xe9=\xff # \xfe\na='\\\xe9'"}, "\xff \xe9"},
		"a sign ends the name":    {tree{mainPath: "a+1"}, "+1"},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := Load(tc.files, mainPath, autoPath)
			if err != nil {
				t.Fatal(err)
			}
			var values []string
			for _, s := range c.Settings {
				values = append(values, s.Value)
			}
			if got := strings.Join(values, " "); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestLoadErrors(t *testing.T) {
	megabyte := "#" + strings.Repeat("x", 1<<20-1)
	for name, tc := range map[string]struct {
		files tree
		want  string
	}{
		"bad name": {tree{mainPath: "\nsecret:x:0"},
			"cannot parse /pg/postgresql.conf line 2: it does not start"},
		"bad value":     {tree{mainPath: "secret = 'secret"}, "line 1: the name must be followed"},
		"in an include": {tree{mainPath: "include x", "/pg/x": "\n\n$secret"}, "/pg/x line 3"},
		"in auto.conf":  {tree{mainPath: "", autoPath: "secret"}, autoPath + " line 1"},
		"missing include": {tree{mainPath: "\ninclude secret"},
			"include at /pg/postgresql.conf line 2: cannot open its target"},
		"unreadable include": {tree{mainPath: "include secret", "/pg/secret": "<denied>"}, "line 1: permission denied"},
		"failing source": {tree{mainPath: "include_if_exists secret", "/pg/secret": "<broken>"},
			"input/output error"},
		"missing directory": {tree{mainPath: "include_dir secret"},
			"include_dir at /pg/postgresql.conf line 1: no such file"},
		"empty path":      {tree{mainPath: "include_if_exists ' '"}, "path is empty"},
		"empty directory": {tree{mainPath: "include_dir ''"}, "path is empty"},
		"recursion":       {tree{mainPath: "include 'postgresql.conf'"}, "include itself"},
		"indirect recursion": {tree{mainPath: "include x", "/pg/x": "include_dir '.'"},
			"/pg/x line 1: it makes a file include itself"},
		"eleven deep": {nested(11), "/pg/10.conf line 1: includes nest more than 10 deep"},
		"too many files": {tree{mainPath: strings.Repeat("include x\n", 1000), "/pg/x": ""},
			"line 1000: the configuration has more than 1000 files"},
		"too many listings": {tree{mainPath: strings.Repeat("include_dir d\n", 1000), "/pg/d/x": ""},
			"more than 1000 files"},
		"too large": {tree{mainPath: strings.Repeat("include x\n", 64), "/pg/x": megabyte},
			"line 64: the configuration is larger than 64 MB"},
		"too many settings":   {tree{mainPath: strings.Repeat("a 1\n", maxSettings+1)}, "more than 100000 settings"},
		"a dash joins a name": {tree{mainPath: "a-1"}, "line 1"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load(tc.files, mainPath, autoPath)
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Fatalf("got %v, want %q", err, tc.want)
			}
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("%q quotes the file", err)
			}
			if errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%q passes for a missing main file", err)
			}
			if want := strings.HasPrefix(name, "too "); errors.Is(err, ErrLimit) != want {
				t.Errorf("errors.Is(%q, ErrLimit) is not %t", err, want)
			}
		})
	}
}

func TestAFileTooLargeToReadIsALimit(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	if err := errors.Join(
		os.WriteFile(root.Path("/main"), []byte("include_if_exists large"), 0o600),
		os.WriteFile(root.Path("/large"), make([]byte, 16<<20+1), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	for _, main := range []string{"/main", "/large"} {
		if _, err := Load(root, main, ""); !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), "16 MB") {
			t.Errorf("%s gives %v", main, err)
		}
	}
}

func TestLoadMissingMainFile(t *testing.T) {
	if _, err := Load(tree{}, mainPath, autoPath); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func TestConfig(t *testing.T) {
	c, err := Load(tree{mainPath: "a=1\nb=1\ninclude x", "/pg/x": "# note\nA = '2'", "/pg/unused": ""}, mainPath,
		autoPath)
	if err != nil {
		t.Fatal(err)
	}
	if got := slices.Sorted(maps.Keys(c.Files)); c.Main != mainPath || !slices.Equal(got, []string{mainPath, "/pg/x"}) {
		t.Errorf("main %q, files %q", c.Main, got)
	}
	first, second := c.With([]Setting{{Name: "a", Value: "3"}}), c.With([]Setting{{Name: "b", Value: "4"}})
	if got, _ := c.Lookup("A"); got != (Setting{Name: "a", Value: "2", File: "/pg/x", Line: 2}) {
		t.Errorf("Lookup gave %+v", got)
	}
	got := []string{first.Value("a", ""), first.Value("b", ""), second.Value("b", ""), c.Value("c", "unset")}
	if want := []string{"3", "1", "4", "unset"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The time per setting should be the same at every size.
func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{9000, 90_000} {
		var content strings.Builder
		for i := range count {
			fmt.Fprintf(&content, "custom.setting_%d = 'value' # comment\n", i)
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if _, err := loadText(content.String()); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/setting")
		})
	}
}
