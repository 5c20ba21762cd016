package bootloader

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

const kernelCmdline = "/etc/kernel/cmdline"

// source is someone else's file with a command line that we edit in place.
type source struct {
	Path string `json:"Path"`
	line
	// Missing means that there is no file, and line is what it would start from.
	Missing bool `json:"Missing"`
	// Fallback is the line that applies if the file is missing.
	Fallback string `json:"Fallback"`
	// Rescue marks an entry that is kept free of our counts, as the way back in.
	Rescue bool `json:"Rescue"`
	// Title is how grubby finds this entry; empty if grubby is not to edit it.
	Title string `json:"Title"`
	// Variable is set if the line is a variable in the GRUB environment block at Path.
	Variable string `json:"Variable"`
}

// rewrite is the source's line with ours in it, and without the sizes that we have given up.
func (s source) rewrite(ours Counts, origin Origin) line {
	l := s.line
	for _, pageSize := range origin.sizes() {
		if n, wanted := ours[pageSize]; !wanted || s.Rescue {
			l = origin.release(l, s.Path, pageSize)
		} else if !l.pools()[pageSize].is(n) {
			l = l.set(pageSize, decimal(n))
		}
	}
	return l
}

func (s source) edit(ours Counts, origin Origin) (edit, error) {
	after := s.rewrite(ours, origin)
	sizes := origin.sizes()
	if len(ours) > 0 && !s.Rescue && !s.sound(after, ours, origin) {
		return edit{}, refusal(ours, "the line in "+s.Path+" has an open quote or a stray huge page argument, "+
			"so an edit would change its meaning")
	}
	first, known := origin.Files[s.Path]
	getsNoCounts := len(ours) == 0 || s.Rescue
	undone := known && getsNoCounts && after.resembles(s.with(string(first.Content)), sizes)
	if undone && (after.Text != s.Text || len(ours) == 0) {
		after = s.with(string(first.Content))
	}

	e := edit{Path: s.Path, Variable: s.Variable, Before: present(s.Text), After: present(after.Text)}
	if s.Missing {
		e.Before = nil
	}
	// Without the file, new entries copy the running kernel's line. While that
	// holds our pair, the file has to stay, or the next kernel update brings the pair back.
	fallback := line{s.Fallback, plainLine, s.ArchDefault}
	mayBeMissing := s.Missing || undone && first.Missing
	if mayBeMissing && maps.Equal(fallback.reserves(sizes), after.reserves(sizes)) {
		e.After = nil
	}
	command, result := s.throughGrubby(after)
	// An undo has to restore the original bytes, which grubby may not write.
	grubbyWillDo := command != nil && (!undone || result == after.Text)
	if grubbyWillDo && after.Text != s.Text {
		e.Command = command
		e.After = present(result)
	}
	return e, nil
}

// sound reports whether the kernel will read ours from after, and all else as it did before.
func (s source) sound(after line, ours Counts, origin Origin) bool {
	others := func(l line) Counts {
		counts := Reserved(join(l.words()), l.ArchDefault)
		for pageSize := range origin.Sizes {
			delete(counts, pageSize)
		}
		return counts
	}
	keepsTheRest := func(l line) bool { return slices.Equal(s.without(origin.sizes()), l.without(origin.sizes())) }
	if !reservesAll(after, ours) || !maps.Equal(others(s.line), others(after)) {
		return false
	}
	// Taking our pair out again must be safe too: a # after it would then start a comment.
	rolledBack := source{Path: s.Path, line: after}.rewrite(nil, origin)
	return keepsTheRest(after) && keepsTheRest(rolledBack)
}

func reservesAll(l line, ours Counts) bool {
	pools := l.pools()
	for pageSize, n := range ours {
		if !pools[pageSize].is(n) {
			return false
		}
	}
	return true
}

// readKernelCmdline reads the line that kernel-install gives to new entries.
func (c *Config) readKernelCmdline(root safefile.Root, kind syntax) (source, error) {
	data, err := readIfPresent(root, kernelCmdline)
	s := source{Path: kernelCmdline, line: line{string(data), kind, c.ArchDefault}, Missing: data == nil}
	var words []word
	if vendor := root.Text("/usr/lib/kernel/cmdline"); vendor != "" && !c.Proxmox {
		words = split(vendor, uncommentedLines(vendor))
	} else {
		for _, w := range splitLine(root.Text("/proc/cmdline")) {
			if key, _ := w.setting(); key != "BOOT_IMAGE" && key != "initrd" {
				words = append(words, w)
			}
		}
	}
	s.Fallback = join(words)
	if s.Missing {
		s.Text = s.Fallback + "\n"
	}
	return s, err
}

func uncommentedLines(text string) []span {
	var parts []span
	at := 0
	for l := range strings.SplitSeq(text, "\n") {
		if !strings.HasPrefix(strings.TrimLeft(l, blanks), "#") {
			parts = append(parts, span{at, at + len(l)})
		}
		at += len(l) + 1
	}
	return parts
}

// readIfPresent gives nil for a missing file, and only for that.
func readIfPresent(root safefile.Root, path string) ([]byte, error) {
	data, err := root.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return present(string(data)), err
}
