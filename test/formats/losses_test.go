package formats

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestEveryKindOfLossIsNoticed(t *testing.T) {
	golden := parse(t, []byte(`{"a": {"id": 7000000000000000001}, "b": [false]}`))
	for again, want := range map[string]string{
		`{"b": [false], "a": {"id": 7000000000000000001, "new": 1}}`: "",
		`{"a": {"ID": 7000000000000000001}, "b": [false]}`:           ".a.id is gone",
		`{"a": {"id": 7000000000000000000}, "b": [false]}`:           `.a.id was "7000000000000000001" and is "7000000000000000000"`,
		`{"a": null, "b": [false]}`:                                  ".a was an object and is <nil>",
		`{"a": {"id": 7000000000000000001}, "b": []}`:                ".b was a list of 1 and is []",
		`{"a": {"id": 7000000000000000001}, "b": [null]}`:            ".b[0] was false and is <nil>",
	} {
		rig.Equal(t, "the losses in "+again, strings.Join(losses("", golden, parse(t, []byte(again))), "; "), want)
	}
}
