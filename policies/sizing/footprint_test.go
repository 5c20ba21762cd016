package sizing

import (
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/size"
)

func TestFootprintsOf120GB(t *testing.T) {
	need := cluster.Need{Buffers: 120 * size.GB, Bytes: 122*size.GB + size.MB}
	for _, want := range []Footprint{
		{4096, 31_457_280, 31_981_824, 0, 1024 * (244*size.MB + 4*size.KB)},
		{2 << 20, 61_440, 62_465, size.MB, 1024 * 492 * size.KB},
		{1 << 30, 120, 123, 1023 * size.MB, 1024 * 4 * size.KB},
	} {
		if got := Weigh(need, want.PageSize, 1024); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
