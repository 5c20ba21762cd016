package pgconf

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"testing"
)

// corpusRow is a file and what a real server's "postgres -C" made of it.
type corpusRow struct {
	File, Setting, Value string
	Rejected             bool
}

func corpus(t testing.TB) []corpusRow {
	t.Helper()
	data, err := os.ReadFile("testdata/conf-grammar.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var rows []corpusRow
	for l := range lines(string(data)) {
		var row corpusRow
		if err := json.Unmarshal([]byte(l.text), &row); err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

// show answers as "postgres -C name" does.
func show(file, name string) (string, error) {
	c, err := loadText(file)
	if err != nil {
		return "", err
	}
	value := c.Value(name, "")
	switch name {
	case "shared_buffers":
		n, err := ParseMemory(value, 8192)
		return strconv.FormatInt(n, 10), err
	case "huge_pages":
		mode, err := ParseMode(value)
		return string(mode), err
	}
	return value, nil
}

func TestAgreesWithTheServer(t *testing.T) {
	// Rejecting these takes the server's catalogue of settings.
	leftToServer := []string{
		"shared_buffers = 15\n",                     // below the minimum
		"shared_buffers = -1\n",                     // below the minimum
		"SHARED_BUFFERS=junk\nshared_buffers=2GB\n", // overridden, but in another spelling, so still checked
		"nope=1\nshared_buffers=4GB\n",              // unknown name
	}
	rows := corpus(t)
	if len(rows) != 104 {
		t.Errorf("read %d rows, want 104", len(rows))
	}
	var accepted []string
	for _, row := range rows {
		got, err := show(row.File, row.Setting)
		switch {
		case row.Rejected && err == nil:
			accepted = append(accepted, row.File)
		case !row.Rejected && (err != nil || got != row.Value):
			t.Errorf("%q: got %q, %v; want %q", row.File, got, err, row.Value)
		}
	}
	if !slices.Equal(accepted, leftToServer) {
		t.Errorf("accepted against the server's answer:\n got %q\nwant %q", accepted, leftToServer)
	}
}
