package pgconf

import (
	"regexp"
	"strings"
)

var leadingItem = regexp.MustCompile(`^(?:"(?:[^"]|"")*"|[^",][^,]*)`)

// SplitList splits a comma list such as unix_socket_directories or
// listen_addresses. Double quotes protect commas and outer spaces, and two of
// them inside stand for one. An empty list gives nil, and so does a malformed
// one, with which the server does not start.
func SplitList(value string) []string {
	var items []string
	for more := true; more; {
		value = strings.TrimLeft(value, spaces)
		item := leadingItem.FindString(value)
		if item == "" {
			return nil
		}
		value, more = strings.CutPrefix(strings.TrimLeft(value[len(item):], spaces), ",")
		if !more && value != "" {
			return nil
		}
		if item[0] == '"' {
			item = strings.ReplaceAll(item[1:len(item)-1], `""`, `"`)
		} else {
			item = strings.TrimRight(item, spaces)
		}
		items = append(items, item)
	}
	return items
}
