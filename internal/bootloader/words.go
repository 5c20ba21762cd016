package bootloader

import (
	"slices"
	"strings"
)

const blanks = " \t\n\v\f\r"

// span is a stretch of a text, as byte offsets.
type span struct{ start, end int }

// word is one argument of a kernel command line, and where it stands in its file.
type word struct {
	span
	text string
}

// split finds the arguments in the given parts of text. As in the kernel's
// next_arg, double quotes protect blanks and nothing escapes a quote.
func split(text string, parts []span) []word {
	var words []word
	for _, part := range parts {
		for at := part.start; at < part.end; at++ {
			start := at
			quoted := false
			for ; at < part.end && (quoted || strings.IndexByte(blanks, text[at]) < 0); at++ {
				if text[at] == '"' {
					quoted = !quoted
				}
			}
			if at > start {
				words = append(words, word{span{start, at}, text[start:at]})
			}
		}
	}
	return words
}

func whole(text string) []span { return []span{{0, len(text)}} }

func splitLine(cmdline string) []word { return split(cmdline, whole(cmdline)) }

// setting is the word as the kernel reads it. The key of a word without "=" is empty.
func (w word) setting() (key, value string) {
	text, quoted := strings.CutPrefix(w.text, `"`)
	key, value, found := strings.Cut(text, "=")
	if !found {
		return "", ""
	}
	if rest, opens := strings.CutPrefix(value, `"`); opens || quoted {
		value = strings.TrimSuffix(rest, `"`)
	}
	return strings.ReplaceAll(key, "-", "_"), value
}

func (w word) value() string {
	_, value := w.setting()
	return value
}

// forKernel leaves out "--" and what follows it, which is init's.
func forKernel(words []word) []word {
	if i := slices.IndexFunc(words, func(w word) bool { return w.text == "--" || w.text == `"--"` }); i >= 0 {
		return words[:i]
	}
	return words
}

func hasKey(words []word, key string) bool {
	return slices.ContainsFunc(forKernel(words), func(w word) bool {
		k, _ := w.setting()
		return k == key
	})
}

func join(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}
