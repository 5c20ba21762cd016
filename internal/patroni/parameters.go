package patroni

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// commandLine has the parameters that Patroni passes as options, so that they beat
// every file. Only the DCS sets them, and a value below the least gives the default.
var commandLine = map[string]struct{ fallback, least int }{
	"max_connections":           {100, 25},
	"max_wal_senders":           {10, 3},
	"max_prepared_transactions": {0, 0},
	"max_locks_per_transaction": {64, 32},
	"max_worker_processes":      {8, 2},
	"max_replication_slots":     {10, 4},
}

// Options is the sizes that Patroni will pass at the next start.
// recorded is the settings in pg_control, below which a replica does not go.
func Options(dynamic, recorded map[string]string, citus bool) map[string]string {
	value := func(name string) int {
		if n, err := strconv.Atoi(strings.TrimSpace(dynamic[name])); err == nil && n >= commandLine[name].least {
			return n
		}
		return commandLine[name].fallback
	}
	options := map[string]string{}
	for name := range commandLine {
		n := value(name)
		if citus && name == "max_prepared_transactions" && n == 0 {
			n = 2 * value("max_connections")
		}
		if floor, err := strconv.Atoi(recorded[name]); err == nil {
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

// Roles are those that can have parameters of their own, as in parameters_primary.
var Roles = []string{"primary", "replica", "standby_leader"}

// OfRole is the name under which Config.Parameters, and the DCS's, hold a role's own parameter.
func OfRole(role, name string) string { return role + "/" + name }

// SynchronousMode is the name under which the DCS's parameters hold that mode, unless it is off.
const SynchronousMode = "/synchronous_mode"

// Writes is Merge for a member in a role, or in none, with what a citus section adds.
func (c Config) Writes(dynamic map[string]string, role string) map[string]string {
	all := Merge(dynamic, c.Parameters)
	own := map[string]string{}
	for key, value := range all {
		if name, ok := strings.CutPrefix(key, OfRole(role, "")); ok {
			own[name] = value
		}
	}
	all = Merge(all, own)
	if c.Citus {
		libraries := strings.FieldsFunc(all["shared_preload_libraries"], func(r rune) bool { return r == ',' || r == ' ' })
		libraries = slices.DeleteFunc(libraries, func(name string) bool { return name == "citus" })
		all["shared_preload_libraries"] = strings.Join(append([]string{"citus"}, libraries...), ",")
	}
	return all
}
