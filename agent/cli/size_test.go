package cli

import (
	"testing"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/estimate"
)

func FuzzSupposition(f *testing.F) {
	f.Add("120GB", 1024, "wal_buffers=1GB")
	f.Add("8388607MB", 1, "a.b=")
	f.Fuzz(func(t *testing.T, buffers string, connections int, setting string) {
		settings, err := SizeFlags{buffers, connections, []string{setting}}.Parse()
		if err != nil {
			return
		}
		if need := estimate.Need(pgconf.Config{Settings: settings}); need.Buffers < leastBuffers ||
			need.Bytes <= need.Buffers {
			t.Errorf("%v is estimated as %+v", settings, need)
		}
	})
}
