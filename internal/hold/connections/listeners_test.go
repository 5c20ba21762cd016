package connections

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/hold"
)

func parse(list string) (listeners []netip.AddrPort) {
	for word := range strings.FieldsSeq(list) {
		listeners = append(listeners, netip.MustParseAddrPort(word))
	}
	return listeners
}

func TestTheNextListenersAreHeldUnlessAnotherProgramHasThem(t *testing.T) {
	const present = "127.0.0.1:5432"
	for _, test := range []struct{ name, next, theirs, added string }{
		{"no change", present, "", ""},
		{"a wildcard over our own address", "0.0.0.0:5432", "0.0.0.0:22", "0.0.0.0:5432"},
		{"a wildcard over theirs", "0.0.0.0:5432 [::]:5432", "10.0.0.1:5432", "[::]:5432"},
		{"their address", "[::1]:5432 10.0.0.2:5432", "[::1]:5432 10.0.0.1:5432", "10.0.0.2:5432"},
		{"their IPv4 wildcard", "127.0.0.1:5433 [::1]:5433", "0.0.0.0:5433", "[::1]:5433"},
		{"their wildcard for both families", "127.0.0.1:5433 [::1]:5433", "[::]:5433", ""},
	} {
		got := withNext(parse(present), parse(test.next), parse(present+" "+test.theirs))
		if want := parse(present + " " + test.added); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %v, want %v", test.name, got, want)
		}
	}
}

func TestAHostInADirectoryHoldsNothing(t *testing.T) {
	target := hold.Target{Options: hold.Options{HoldConnections: true}}
	target.Root.Dir = t.TempDir()
	var c Connections
	if err := c.Prepare(t.Context(), target); err != nil || c.Open() {
		t.Errorf("got %+v, %v", c, err)
	}
}
