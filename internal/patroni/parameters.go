package patroni

import (
	"maps"
	"slices"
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

// Options is the sizes that Patroni will pass at the next start. controlData is pg_controldata's output.
func Options(dynamic map[string]string, controlData string, citus bool) map[string]string {
	value := func(name string) int {
		if n, err := strconv.Atoi(strings.TrimSpace(dynamic[name])); err == nil && n >= commandLine[name].least {
			return n
		}
		return commandLine[name].fallback
	}
	options := map[string]string{}
	for name, rule := range commandLine {
		n := value(name)
		if citus && name == "max_prepared_transactions" && n == 0 {
			n = 2 * value("max_connections")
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

// Roles are those that can have parameters of their own, as in parameters_primary.
var Roles = []string{"primary", "replica", "standby_leader"}

// OfRole is the name under which Config.Parameters, and the DCS's, hold a role's own parameter.
func OfRole(role, name string) string { return role + "/" + name }

// SynchronousMode is the name under which the DCS's parameters hold that mode, unless it is off.
const SynchronousMode = "/synchronous_mode"

// Writes is Merge for a member in a role, or in none, with what a citus section adds.
func (c Config) Writes(dynamic map[string]string, role string) map[string]string {
	all, own := Merge(dynamic, c.Parameters), map[string]string{}
	for key, value := range all {
		if name, ok := strings.CutPrefix(key, OfRole(role, "")); ok {
			own[name] = value
		}
	}
	if all = Merge(all, own); c.Citus {
		libraries := strings.FieldsFunc(all["shared_preload_libraries"], func(r rune) bool { return r == ',' || r == ' ' })
		libraries = slices.DeleteFunc(libraries, func(name string) bool { return name == "citus" })
		all["shared_preload_libraries"] = strings.Join(append([]string{"citus"}, libraries...), ",")
	}
	return all
}
