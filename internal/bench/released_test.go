package bench

import (
	"encoding/json"
	"testing"

	"github.com/pghuge/pghuge/test/formats"
	"github.com/pghuge/pghuge/test/rig"
)

func TestAReleasedRecordOfBorrowedPagesOpensWhole(t *testing.T) {
	golden := formats.Read(t, "bench-cleanup.json")
	var left cleanup
	rig.Must(t, json.Unmarshal(golden, &left))
	again, err := json.Marshal(left)
	rig.Must(t, err)
	formats.WantWhole(t, "the record", golden, again)
}
