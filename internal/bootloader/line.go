package bootloader

import (
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/size"
)

// line is a kernel command line inside a file's text. Edits leave every other byte alone.
type line struct {
	Text        string        `json:"Text"`
	Syntax      syntax        `json:"Syntax"`
	ArchDefault size.PageSize `json:"ArchDefault"`
}

// syntax is the kind of text that holds a command line.
type syntax string

const (
	plainLine    syntax = ""
	cmdlineFile  syntax = "cmdline"
	proxmoxFile  syntax = "proxmox"
	entryFile    syntax = "entry"
	defaultsFile syntax = "defaults"
)

// parts finds the pieces of the text that make up the command line, in the kernel's order.
func (l line) parts() []span {
	switch l.Syntax {
	case cmdlineFile:
		return uncommentedLines(l.Text)
	case proxmoxFile:
		return firstLine(l.Text)
	case entryFile:
		return optionLines(l.Text)
	case defaultsFile:
		return grubAssignments(l.Text)
	}
	return whole(l.Text)
}

func (l line) with(text string) line {
	l.Text = text
	return l
}

func (l line) words() []word { return split(l.Text, l.parts()) }

func (l line) pools() map[size.PageSize]pool { return poolsOf(l.words(), l.ArchDefault) }

func (l line) replace(at span, text string) line {
	return l.with(l.Text[:at.start] + text + l.Text[at.end:])
}

// set leaves one pair with count for the size, or none if count is empty.
func (l line) set(pageSize size.PageSize, count string) line {
	p := l.pools()[pageSize]
	if count != "" && p.isOnePair() {
		return l.replace(p.counts[0].span, countKey+"="+count)
	}
	l = l.remove(p.words())
	if count == "" {
		return l
	}
	return l.add(pair(pageSize, count))
}

// add puts arguments last among the kernel's, where they cannot capture someone's bare count.
func (l line) add(arguments string) line {
	all := l.words()
	at := 0
	switch kernel := forKernel(all); {
	case len(kernel) > 0:
		at = kernel[len(kernel)-1].end
		arguments = " " + arguments
	case len(all) > 0:
		at = all[0].start
		arguments += " "
	default:
		if parts := l.parts(); len(parts) > 0 {
			at = parts[0].start
		}
	}
	return l.replace(span{at, at}, arguments)
}

// remove takes out each word with the blank before it, or else the one after it.
func (l line) remove(words []word) line {
	parts := l.parts()
	for _, w := range slices.SortedFunc(slices.Values(words), func(a, b word) int { return b.start - a.start }) {
		first := slices.ContainsFunc(parts, func(part span) bool { return part.start == w.start })
		if !first && l.Text[w.start-1] == ' ' {
			w.start--
		} else if strings.HasPrefix(l.Text[w.end:], " ") {
			w.end++
		}
		l = l.replace(w.span, "")
	}
	return l
}

// resembles reports whether the two differ only in the blanks between
// arguments, and in where and how they spell the pairs of the given sizes.
func (l line) resembles(other line, sizes []size.PageSize) bool {
	return maps.Equal(l.reserves(sizes), other.reserves(sizes)) && slices.Equal(l.without(sizes), other.without(sizes))
}

func (l line) reserves(sizes []size.PageSize) Counts {
	pools := l.pools()
	counts := Counts{}
	for _, pageSize := range sizes {
		counts[pageSize] = pools[pageSize].pages
	}
	return counts
}

// without lists the text around the command line, and the arguments that are not about sizes.
func (l line) without(sizes []size.PageSize) []string {
	var skipped []word
	pools := l.pools()
	for _, pageSize := range sizes {
		skipped = append(skipped, pools[pageSize].words()...)
	}
	pieces := []string{join(slices.DeleteFunc(l.words(), func(w word) bool { return slices.Contains(skipped, w) }))}
	at := 0
	for _, part := range slices.SortedFunc(slices.Values(l.parts()), func(a, b span) int { return a.start - b.start }) {
		pieces = append(pieces, strings.Trim(l.Text[at:part.start], " \t"))
		at = part.end
	}
	return append(pieces, l.Text[at:])
}
