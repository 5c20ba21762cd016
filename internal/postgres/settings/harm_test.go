package settings

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
)

func TestHarmGoesByTheDirectionAndByWhoUsesTheServer(t *testing.T) {
	used := use{sessions: 40, subscriptions: 2, senders: []string{"East", "west"}, away: 1}
	versions := strings.Split("|TLSv1|TLSv1.2|TLSv1.3", "|")
	for _, test := range []struct {
		name, kind, now, next string
		harms                 bool
	}{
		{"listen_addresses", "string", "localhost,10.0.0.1", "*", false},
		{"listen_addresses", "string", "10.0.0.1", "0.0.0.0", false},
		{"listen_addresses", "string", "*", "0.0.0.0", true},
		{"listen_addresses", "string", "db.example", "localhost", true},
		{"unix_socket_directories", "string", "/var/run/postgresql", "/tmp, /run/postgresql/", false},
		{"shared_preload_libraries", "string", "a", "b, $libdir/a.so", false},
		{"max_connections", "integer", "100", "40", false},
		{"max_connections", "integer", "100", "39", true},
		{"max_wal_senders", "integer", "10", "3", false},
		{"max_wal_senders", "integer", "10", "2", true},
		{"max_logical_replication_workers", "integer", "4", "1", true},
		{"max_slot_wal_keep_size", "integer", "-1", "1000", true},
		{"max_slot_wal_keep_size", "integer", "1000", "-1", false},
		{"synchronous_standby_names", "string", "east", "ANY 2 (east, west, north)", false},
		{"synchronous_standby_names", "string", "east", "3 (*)", true},
		{"synchronous_standby_names", "string", "2 (east, west)", "east, west", true},
		{"ssl_min_protocol_version", "enum", "TLSv1.2", "tlsv1.3", true},
		{"ssl_min_protocol_version", "enum", "TLSv1.2", "TLSv1", false},
		{"ssl_max_protocol_version", "enum", "", "TLSv1.2", true},
		{"ssl_max_protocol_version", "enum", "TLSv1.2", "", false},
	} {
		s := &comparison{
			Cluster: &cluster.Cluster{}, use: used,
			running: map[string]setting{test.name: {name: test.name, kind: test.kind, value: test.now, words: versions}},
			next:    pgconf.Config{Settings: []pgconf.Setting{{Name: test.name, Value: test.next}}},
		}
		if d, changed := s.difference(test.name); !changed || (harm(d) != "") != test.harms {
			t.Errorf("%+v: changed is %v, and the harm %q", test, changed, harm(d))
		}
	}
}
