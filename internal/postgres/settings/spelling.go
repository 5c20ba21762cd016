package settings

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// aliases has the second names of enums' values, by the word alone or with its setting.
var aliases = map[string]string{
	"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off", "debug": "debug2",
	"wal_level=archive": "replica", "wal_level=hot_standby": "replica",
	"wal_compression=on": "pglz", "password_encryption=on": "md5",
}

func enumWord(name, value string) string {
	word := strings.ToLower(value)
	word = cmp.Or(aliases[word], word)
	return cmp.Or(aliases[name+"="+word], word)
}

// sameString compares a string as the server shows it with one as it is written.
func sameString(name, shown, written string) bool {
	switch {
	case strings.HasSuffix(name, "_command"), name == "log_line_prefix":
		return shown == written
	case name == "datestyle": // the server fills in the half that is left out
		return !lacksAny(items(name, shown), items(name, written))
	case name == "synchronous_standby_names":
		return parseSyncRule(shown).equal(parseSyncRule(written))
	}
	return slices.Equal(items(name, shown), items(name, written))
}

// lacksAny reports whether a list lacks one of the wanted items.
func lacksAny(list, wanted []string) bool {
	return slices.ContainsFunc(wanted, func(item string) bool { return !slices.Contains(list, item) })
}

var dateOrders = map[string]string{"euro": "dmy", "european": "dmy", "us": "mdy", "noneuro": "mdy", "noneuropean": "mdy"}

// items is a string as a list, with each item in one spelling. Where the order means nothing, it is sorted.
func items(name, value string) []string {
	list := pgconf.SplitList(value)
	if list == nil && strings.TrimSpace(value) != "" {
		return []string{value}
	}
	for i, item := range list {
		list[i] = plainItem(name, item)
	}
	if name == "listen_addresses" || name == "log_destination" {
		slices.Sort(list)
	}
	return list
}

func plainItem(name, item string) string {
	switch name {
	case "timezone", "log_timezone", "listen_addresses", "log_destination":
		return strings.ToLower(item)
	case "datestyle":
		return cmp.Or(dateOrders[strings.ToLower(item)], strings.ToLower(item))
	case "client_encoding":
		return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(item))
	case "default_text_search_config":
		return strings.TrimPrefix(strings.ToLower(item), "pg_catalog.")
	case "log_connections": // a boolean before 18
		return strings.TrimPrefix(enumWord(name, item), "off")
	case "primary_conninfo":
		return strings.Join(strings.Fields(item), " ")
	case "unix_socket_directories", "log_directory", "external_pid_file", "stats_temp_directory":
		return cleanDir(item)
	}
	if strings.HasSuffix(name, "_libraries") {
		return strings.TrimSuffix(strings.TrimPrefix(item, "$libdir/"), ".so")
	}
	return item
}

func cleanDir(dir string) string {
	if below, found := strings.CutPrefix(dir, "/var/run/"); found {
		dir = "/run/" + below
	}
	return filepath.Clean(dir)
}

// syncRule is synchronous_standby_names: commits wait for count of the standbys with these names.
type syncRule struct {
	quorum bool
	count  int
	names  []string
}

var syncRuleWithCount = regexp.MustCompile(`(?is)^\s*(any|first)?\s*(\d+)\s*\((.*)\)\s*$`)

func parseSyncRule(value string) syncRule {
	value = strings.ToLower(value)
	if match := syncRuleWithCount.FindStringSubmatch(value); match != nil {
		return syncRule{match[1] == "any", int(parse.Int(match[2])), pgconf.SplitList(match[3])}
	}
	names := pgconf.SplitList(value)
	return syncRule{count: min(len(names), 1), names: names}
}

func (r syncRule) equal(other syncRule) bool {
	return r.quorum == other.quorum && r.count == other.count && slices.Equal(r.names, other.names)
}

// isMetBy reports whether commits go through with senders of these application names.
func (r syncRule) isMetBy(senders []string) bool {
	matching := 0
	for _, name := range senders {
		if slices.Contains(r.names, "*") || slices.Contains(r.names, strings.ToLower(name)) {
			matching++
		}
	}
	return matching >= r.count
}
