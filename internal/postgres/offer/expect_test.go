package offer

import (
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
)

func TestOnlyAnAcceptedChangeExcusesWhatItTakesAway(t *testing.T) {
	present := []cluster.Service{
		{Kind: cluster.CommitService}, {Kind: cluster.TLSService}, {Kind: cluster.AddressService, Name: "127.0.0.1:5432"},
	}
	const same = "commits tls address.127.0.0.1_5432"
	for _, test := range []struct {
		name, setting, value, harm string
		accepted                   bool
		want                       string
	}{
		{"not accepted", "ssl", "off", "harm", false, same},
		{"accepted", "default_transaction_read_only", "on", "harm", true, "tls address.127.0.0.1_5432"},
		{"accepted, with no harm to accept", "pg_hba.conf", "", "", true, same},
		{"a new port", "port", "5433", "harm", true, "tls address.127.0.0.1_5433"},
		{"a new port, not accepted", "port", "5433", "harm", false, same},
		{"a harmless wider address", "listen_addresses", "*", "", false, same},
		{"no address any more", "listen_addresses", "", "harm", true, ""},
	} {
		c := &cluster.Cluster{Server: &cluster.Server{Port: 5432}}
		c.Config = pgconf.Config{}.With([]pgconf.Setting{{Name: test.setting, Value: test.value}})
		c.Changes.Settings.Found = []cluster.Change{{Name: test.setting, Harm: test.harm}}
		accepts := func(name string) bool { return test.accepted && name == test.setting }
		var words []string
		for _, s := range Expect(t.Context(), machine.Host{}, c, slices.Clone(present), accepts) {
			words = append(words, s.Word())
		}
		if got := strings.Join(words, " "); got != test.want {
			t.Errorf("%s: %q is due, want %q", test.name, got, test.want)
		}
	}
}
