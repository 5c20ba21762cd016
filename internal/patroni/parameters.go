package patroni

import (
	"maps"
	"strconv"
	"strings"
)

// commandLine has the parameters that Patroni passes as options, so that they beat
// every file. Only the DCS sets them, and a value below the least gives the default.
var commandLine = map[string]struct {
	fallback, least int
	// controlData is the line of pg_controldata below which a replica does not go.
	controlData string
}{
	"max_connections":           {100, 25, "max_connections setting"},
	"max_wal_senders":           {10, 3, "max_wal_senders setting"},
	"max_prepared_transactions": {0, 0, "max_prepared_xacts setting"},
	"max_locks_per_transaction": {64, 32, "max_locks_per_xact setting"},
	"max_worker_processes":      {8, 2, "max_worker_processes setting"},
	"max_replication_slots":     {10, 4, ""},
}

// Options is the sizes that Patroni will pass at the next start. controlData is pg_controldata's output, for a replica.
func Options(dynamic map[string]string, controlData string) map[string]string {
	options := map[string]string{}
	for name, rule := range commandLine {
		n, err := strconv.Atoi(strings.TrimSpace(dynamic[name]))
		if err != nil || n < rule.least {
			n = rule.fallback
		}
		if _, rest, found := strings.Cut(controlData, rule.controlData+":"); found && rule.controlData != "" {
			line, _, _ := strings.Cut(rest, "\n")
			floor, _ := strconv.Atoi(strings.TrimSpace(line))
			n = max(n, floor)
		}
		options[name] = strconv.Itoa(n)
	}
	return options
}

// Merge is what Patroni writes into postgresql.conf for the other parameters: the member's own beat the DCS's.
func Merge(dynamic, local map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, dynamic)
	maps.Copy(merged, local)
	maps.DeleteFunc(merged, func(name, _ string) bool { _, passed := commandLine[name]; return passed })
	return merged
}
