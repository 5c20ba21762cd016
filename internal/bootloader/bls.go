package bootloader

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// blsEntry is a file of the Boot Loader Specification.
type blsEntry struct{ path, text string }

// readBLS reads the entries that match the patterns.
func readBLS(root safefile.Root, patterns ...string) ([]blsEntry, error) {
	var entries []blsEntry
	for _, pattern := range patterns {
		for _, path := range root.Glob(pattern) {
			data, err := root.ReadFile(path)
			if err != nil {
				return nil, err
			}
			entries = append(entries, blsEntry{path, string(data)})
		}
	}
	return entries, nil
}

// id is the file's name without its suffix and without the counter of boot attempts.
func (e blsEntry) id() string {
	return bootCounter.ReplaceAllString(strings.TrimSuffix(filepath.Base(e.path), ".conf"), "")
}

func (e blsEntry) cmdline() string { return join(split(e.text, optionLines(e.text))) }

var (
	bootCounter = regexp.MustCompile(`\+[0-9]+(-[0-9]+)?$`)
	blsLine     = regexp.MustCompile(`(?m)^[ \t]*([\w-]+)[ \t]+([^\r\n]*)`)
	digits      = regexp.MustCompile(`[0-9]+`)
)

func blsValues(text, key string) []span {
	var values []span
	for _, m := range blsLine.FindAllStringSubmatchIndex(text, -1) {
		if text[m[2]:m[3]] == key {
			values = append(values, span{m[4], m[5]})
		}
	}
	return values
}

func optionLines(text string) []span { return blsValues(text, "options") }

// blsValue is the last value of a key, in an entry or in loader.conf.
func blsValue(text, key string) (value string) {
	for _, at := range blsValues(text, key) {
		value = strings.TrimSpace(text[at.start:at.end])
	}
	return value
}

// sortNewestFirst comes close enough to the loaders' version order for kernel names.
func sortNewestFirst(entries []blsEntry) {
	padded := func(e blsEntry) string {
		return digits.ReplaceAllStringFunc(cmp.Or(blsValue(e.text, "version"), e.id()), func(n string) string {
			return strings.Repeat("0", max(0, 20-len(n))) + n
		})
	}
	slices.SortStableFunc(entries, func(a, b blsEntry) int { return strings.Compare(padded(b), padded(a)) })
}
