// Package formats holds the files that released versions of pghuge stored, for the tests that keep them readable.
//
// testdata/484773c was written by that release, on the simulated host and on real servers. Only what described the
// machine was replaced afterwards: its name, its kernel and temporary paths, and the content of initdb's sample files.
// The files must never change. A later release that stores something new gets a directory of its own.
//
// A .txtar file is a host after the commands that its first line names: each file that differs from a fresh host's,
// under its path. Those named real-* have only the state directory. A name of the form
// "path -> target" is a symbolic link.
package formats

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/pghuge/pghuge/test/rig"
)

// Path is where a golden file lies.
func Path(name string) string {
	return filepath.Join(rig.Repo(), "test/formats/testdata/484773c", name)
}

// Read returns a golden file.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Path(name))
	rig.Must(t, err)
	return data
}

// Hosts names the stored hosts.
func Hosts(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob(Path("*.txtar"))
	rig.Must(t, err)
	rig.Equal(t, "there being stored hosts", len(paths) > 0, true)
	var names []string
	for _, path := range paths {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".txtar"))
	}
	return names
}

// Files maps each path of a stored host to its content.
func Files(t testing.TB, host string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, file := range txtar.Parse(Read(t, host+".txtar")).Files {
		files[file.Name] = file.Data
	}
	return files
}

// WantWhole fails unless every key and value of the JSON in golden is also in again. New keys are allowed.
func WantWhole(t testing.TB, what string, golden, again []byte) {
	t.Helper()
	for _, loss := range losses("", parse(t, golden), parse(t, again)) {
		t.Errorf("%s: %s", what, loss)
	}
}

func parse(t testing.TB, data []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // a system identifier does not fit in a float64
	rig.Must(t, decoder.Decode(&value))
	return value
}

// dropped matches the keys that are no longer read, on purpose. A scheduled restart's "bare" said that it came from a
// plan of 2807f47. Such a restart now gets the same care for its clients as any other.
var dropped = regexp.MustCompile(`\.scheduled\[\d+\]\.bare$`)

// losses describes what golden has at path, and again does not.
func losses(path string, golden, again any) (lost []string) {
	switch golden := golden.(type) {
	case map[string]any:
		object, isObject := again.(map[string]any)
		if !isObject {
			return []string{fmt.Sprintf("%s was an object and is %v", path, again)}
		}
		for _, key := range slices.Sorted(maps.Keys(golden)) {
			if value, kept := object[key]; kept {
				lost = append(lost, losses(path+"."+key, golden[key], value)...)
			} else if !dropped.MatchString(path + "." + key) {
				lost = append(lost, fmt.Sprintf("%s.%s is gone", path, key))
			}
		}
	case []any:
		list, isList := again.([]any)
		if !isList || len(list) != len(golden) {
			return []string{fmt.Sprintf("%s was a list of %d and is %v", path, len(golden), again)}
		}
		for i := range golden {
			lost = append(lost, losses(fmt.Sprintf("%s[%d]", path, i), golden[i], list[i])...)
		}
	default:
		if golden != again {
			return []string{fmt.Sprintf("%s was %#v and is %#v", path, golden, again)}
		}
	}
	return lost
}
