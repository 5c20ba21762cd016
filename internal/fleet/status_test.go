package fleet

import (
	"bytes"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// firstRelease is what release 2807f47 printed on a host with one running and one stopped cluster.
func firstRelease(t testing.TB) string {
	content, err := os.ReadFile("testdata/first-release.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	clean := firstRelease(t)
	want, err := parse(strings.NewReader(clean))
	if err != nil || len(want) != 1 || len(want[0].Clusters) != 2 {
		t.Fatalf("the clean file gives %+v, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"by ssh -t":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"by Notepad":            "\ufeff" + clean,
		"by Windows PowerShell": utf16,
		"on one line":           strings.ReplaceAll(clean, "\n", ""),
		"with a key repeated":   strings.Replace(clean, "{", `{"format": 7,`, 1),
		"by a later release":    strings.Replace(clean, "{", `{"new": [{}],`, 1),
	} {
		if got, err := parse(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("saved %s, it gives %+v, %v", name, got, err)
		}
	}
}

func TestABadFileGetsItsCause(t *testing.T) {
	good := firstRelease(t)
	for _, test := range []struct {
		text, cause string
		kept        int
	}{
		{" \n", "empty", 0},
		{good[:len(good)/2], "cut short", 0},
		{good + good[:9], "cut short", 1},
		{"Welcome to db1\n" + good, "not JSON at byte 1 ", 0},
		{good + "Connection to db1 closed.", "not JSON at byte", 1},
		{"{\"hostname\": \"caf\xe9\"}", "UTF-8", 0},
		{"[" + good + "]", "a list", 0},
		{"7", "not a JSON object", 0},
		{"null", "not pghuge's JSON", 0},
		{`{"format": 2}`, "newer release", 0},
		{`{"format": 1, "clusters": []}`, "another command", 0},
		{`{"format": 1, "host": {}}`, "lacks the clusters", 0},
		{`{"format": 1, "host": {}, "clusters": [null]}`, "name or verdict", 0},
		{`{"format": 1, "time": "Tuesday"}`, "/time is not", 0},
		{`{"clusters": [{"pages_needed": "72"}]}`, "/clusters/0/pages_needed is not", 0},
	} {
		all, err := parse(strings.NewReader(test.text))
		if err == nil || !strings.Contains(err.Error(), test.cause) || len(all) != test.kept {
			t.Errorf("%.40q gives %d hosts and %v, want %d and %q", test.text, len(all), err, test.kept, test.cause)
		}
	}
}

func TestAHugeFileIsRefused(t *testing.T) {
	var parts []io.Reader
	for part := strings.Repeat(" ", 1<<20); len(parts) <= int(largestFile>>20); {
		parts = append(parts, strings.NewReader(part))
	}
	if _, err := parse(io.MultiReader(parts...)); err == nil || !strings.Contains(err.Error(), "larger than 64MB") {
		t.Errorf("it gives %v", err)
	}
}

func FuzzStatus(f *testing.F) {
	f.Add([]byte(firstRelease(f)))
	f.Add([]byte(`{"format":1,"hostname":"a","time":"2026-01-01T00:00:00Z","error":{}} {"format":1,"host":{},"clusters":[]}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		sources, bad := readAll([]string{"-"}, bytes.NewReader(content))
		if len(sources)+len(bad) == 0 {
			t.Fatal("the file is neither shown nor named")
		}
		table, rows := newTable(sources, bad, time.Unix(1e9, 0)), 0
		for _, n := range table.Totals.Verdicts {
			rows += n
		}
		if rows != len(table.Rows) || table.Totals.Hosts+len(table.Duplicates) != len(sources) ||
			!slices.IsSortedFunc(table.Rows, worstFirst) {
			t.Fatalf("the table does not add up: %+v", table)
		}
	})
}

func TestAFileOfEndlessEntriesIsRefusedEarly(t *testing.T) {
	for _, text := range [][2]string{
		{`{"clusters": [`, "{},"}, {`{"pools": [`, "null,"}, {`{"findings": [`, "{},"}, {"", `{"format": 1, "error": {}}`},
	} {
		file := strings.NewReader(text[0] + strings.Repeat(text[1], 2*mostEntries))
		if all, err := parse(file); !errors.Is(err, errTooMany) || all != nil || file.Len() == 0 {
			t.Errorf("%s: got %d statuses and %v, with %d bytes unread", text, len(all), err, file.Len())
		}
	}
}

func TestAStatusThatNoHostCouldHaveIsRefused(t *testing.T) {
	const cluster = `{"name": "17/main", "verdict": "protected"}`
	for _, rest := range []string{
		`"hostname": "` + strings.Repeat("x", 2*longestName) + `", "clusters": []`,
		`"clusters": [` + strings.Repeat(cluster+",", mostClusters) + cluster + `]`,
		`"clusters": [], "findings": [` + strings.Repeat("{},", mostFindings) + `{}]`,
	} {
		if _, err := parse(strings.NewReader(`{"format": 1, "host": {}, ` + rest + `}`)); err == nil || !strings.Contains(err.Error(), "than a host can have") {
			t.Errorf("%.40s: got %v", rest, err)
		}
	}
}
