package estimate

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// Each cell of the table is the fewest pages with which that major version starts on x86-64.
// The margin is 5% plus 32 MB over the hungriest version.
func TestEstimateIsNeverShortAndWithinItsMargin(t *testing.T) {
	table, err := os.ReadFile("testdata/pages-2mb.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		cells := strings.Split(row, "\t")
		var config pgconf.Config
		for setting := range strings.FieldsSeq(cells[0]) {
			name, value, _ := strings.Cut(setting, "=")
			config.Settings = append(config.Settings, pgconf.Setting{Name: name, Value: value})
		}
		var most size.Pages
		for _, cell := range cells[1:] {
			pages, _ := strconv.Atoi(cell) // n/a where a version lacks the setting
			most = max(most, size.Pages(pages))
		}
		if got := size.PageSize(2 * size.MB).Cover(Need(config).Bytes); got < most || got > most+most/20+16 {
			t.Errorf("%s: estimated %d pages, measured %d", cells[0], got, most)
		}
	}
}

func TestEstimateReadsBuffersAsTheServerDoes(t *testing.T) {
	for value, want := range map[string]size.Bytes{"": 128 * size.MB, "nonsense": 128 * size.MB, "131072": size.GB,
		"1.5GB": 1536 * size.MB} {
		if got := Need(pgconf.Config{Settings: []pgconf.Setting{{Name: "shared_buffers",
			Value: value}}}); got.Buffers != want {
			t.Errorf("%q is %s, want %s", value, got.Buffers, want)
		}
	}
}
