package bootloader

import (
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/size"
)

// Origin is what was there before pghuge first changed anything. The zero
// value means that nothing was changed yet. Later releases must read its JSON.
type Origin struct {
	Sizes map[size.PageSize]claim `json:"sizes,omitempty"`
	Files map[string]original     `json:"files,omitempty"`
	// MadeDropInDir is set if /etc/default/grub.d was missing.
	MadeDropInDir bool `json:"made_drop_in_dir,omitempty"`
}

// claim is a page size that we have set. It stays until the rollback, because
// the origin is stored before the change that gives a size up has run.
type claim struct {
	// Written tells our pairs from those that someone else has set since.
	Written []string `json:"written"`
	// Found is the count of the default entry, which kernels installed later get back.
	Found string `json:"found,omitempty"`
}

// original is a source as we first saw it.
type original struct {
	// Content of a missing file is the line that was in force without it.
	Content []byte `json:"content"`
	Missing bool   `json:"missing,omitempty"`
	// Counts are those that ours replaced, with "" for none.
	Counts map[size.PageSize]string `json:"counts"`
}

func (o Origin) sizes() []size.PageSize { return slices.Sorted(maps.Keys(o.Sizes)) }

// noting returns a copy of the origin that also records the counts which ours are about to replace.
func (o Origin) noting(c Config, ours Counts) Origin {
	next := Origin{map[size.PageSize]claim{}, map[string]original{}, o.MadeDropInDir || c.DropInDir == dirMissing}
	maps.Copy(next.Sizes, o.Sizes)
	maps.Copy(next.Files, o.Files)
	for _, s := range c.Sources {
		file, known := o.Files[s.Path]
		if !known {
			file = original{Content: []byte(s.Text), Missing: s.Missing}
		}
		pools := s.pools()
		counts := map[size.PageSize]string{}
		maps.Copy(counts, file.Counts)
		for pageSize := range ours {
			if p := pools[pageSize]; !slices.ContainsFunc(o.Sizes[pageSize].Written, p.mentions) {
				counts[pageSize] = p.winner
			}
		}
		file.Counts = counts
		next.Files[s.Path] = file
	}
	for pageSize, n := range ours {
		mine, known := o.Sizes[pageSize]
		if !known {
			mine.Found = c.line(c.Cmdline).pools()[pageSize].winner
		}
		if !slices.Contains(mine.Written, decimal(n)) {
			mine.Written = append(slices.Clone(mine.Written), decimal(n))
		}
		next.Sizes[pageSize] = mine
	}
	return next
}

// release takes our pair for a size out of l, and brings back the one that it replaced.
func (o Origin) release(l line, path string, pageSize size.PageSize) line {
	mine := o.Sizes[pageSize]
	p := l.pools()[pageSize]
	theirs, known := o.Files[path].Counts[pageSize]
	if !known {
		theirs = mine.Found
	}
	i := slices.IndexFunc(p.counts, func(w word) bool {
		return w.value() != theirs && slices.Contains(mine.Written, w.value())
	})
	if i < 0 {
		return l
	}
	if len(p.counts) == 1 {
		return l.set(pageSize, theirs)
	}
	// Someone has put a count of their own beside ours.
	gone := []word{p.counts[i]}
	for _, w := range p.sizes {
		if w.end+1 == gone[0].start {
			gone = append(gone, w)
		}
	}
	return l.remove(gone)
}
