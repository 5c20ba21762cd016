package bootloader

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/size"
)

// Plan works out how every normal entry comes to have one pair for each size in
// ours, and its original pair for each other size that origin knows. Empty ours
// is the rollback. The Change is nil if sources and entries are right already.
//
// Store the returned Origin before running the Change, except that the zero
// Origin of a rollback must wait until the Change has succeeded.
func (c Config) Plan(ours Counts, origin Origin) (*Change, Origin, error) {
	if len(ours) == 0 && len(origin.Sizes) == 0 && c.DropIn == nil {
		return nil, Origin{}, nil
	}
	if err := c.obstacle(ours, origin); err != nil {
		return nil, origin, err
	}
	noted := origin
	if len(ours) > 0 {
		noted = origin.noting(c, ours)
	}
	change, err := c.change(ours, noted)
	switch {
	case err != nil:
		return nil, origin, err
	case len(ours) == 0:
		return change, Origin{}, nil
	case change == nil && len(origin.Sizes) == 0 && c.DropIn == nil:
		return nil, origin, nil // the pairs are someone else's, and a rollback must leave them
	}
	return change, noted, nil
}

func refusal(ours Counts, why string) error {
	return fmt.Errorf("cannot add kernel arguments: %s. Put that right, or add them by hand, in place of any for the same page size: %s", why, Arguments(ours))
}

func (c Config) obstacle(ours Counts, origin Origin) error {
	for pageSize, n := range ours {
		if pageSize <= 0 || parsePageSize(spell(pageSize)) != pageSize || n < 0 {
			return fmt.Errorf("cannot reserve %d pages of %s at boot: no kernel accepts that", n, pageSize)
		}
	}
	switch {
	case c.Loader == Unknown && len(ours) == 0:
		last := Counts{}
		for pageSize, mine := range origin.Sizes {
			for _, count := range mine.Written {
				last[pageSize], _ = parseCount(count)
			}
		}
		return fmt.Errorf("cannot remove kernel arguments: %s. Put that right, or remove them by hand: %s", c.Why,
			Arguments(last))
	case c.Loader == Unknown:
		return refusal(ours, c.Why)
	case len(ours) > 0 && c.Blocked != "":
		return refusal(ours, c.Blocked)
	}
	for _, pageSize := range ours.sizes() {
		if err := c.overridden(pageSize); err != nil {
			return err
		}
		for _, fixed := range c.Fixed {
			if len(c.line(fixed.Cmdline).pools()[pageSize].counts) > 0 {
				return refusal(ours, fmt.Sprintf("%s also sets a count for %s pages", fixed.Name, pageSize))
			}
		}
	}
	return nil
}

// change is nil if there is nothing to do.
func (c Config) change(ours Counts, origin Origin) (*Change, error) {
	change := Change{
		Loader: c.Loader, ArchDefault: c.ArchDefault, Ours: maps.Clone(ours), Origin: origin, Regenerate: c.Regenerate,
	}
	for _, s := range c.Sources {
		e, err := s.edit(ours, origin)
		if err != nil {
			return nil, err
		}
		if !same(e.Before, e.After) {
			change.Edits = append(change.Edits, e)
		}
	}
	if e := c.editDropIn(ours); !same(e.Before, e.After) {
		change.Edits = append(change.Edits, e)
	}
	change.RemoveDropInDir = len(ours) == 0 && origin.MadeDropInDir && c.DropInDir == dirOnlyOurs
	if len(change.Edits) == 0 && !change.RemoveDropInDir && c.wrongEntry(ours, origin) == "" {
		return nil, nil
	}
	if c.Loader == GRUB || len(change.Edits) == 0 {
		// No edit shows what the entries lose and gain.
		after := source{line: c.line(c.Cmdline)}.rewrite(ours, origin)
		change.EntryBefore = redact(c.Cmdline)
		change.EntryAfter = redact(after.Text)
	}
	return &change, nil
}

// wrongEntry says what is wrong with the first entry that is not as wanted.
func (c Config) wrongEntry(ours Counts, origin Origin) string {
	for _, e := range c.Entries {
		pools := c.line(e.Cmdline).pools()
		for _, pageSize := range origin.sizes() {
			if n, wanted := ours[pageSize]; wanted && !pools[pageSize].is(n) {
				return fmt.Sprintf("%s has %q, where it should have %q once",
					e.Name, redact(e.Cmdline), pair(pageSize, decimal(n)))
			} else if wanted {
				continue
			}
			for _, count := range origin.Sizes[pageSize].Written {
				if pools[pageSize].mentions(count) && !c.asksFor(pageSize, count, origin) {
					return fmt.Sprintf("%s still has %q", e.Name, pair(pageSize, count))
				}
			}
		}
	}
	return ""
}

// asksFor reports whether a pair in an entry can come from something other than what we wrote.
func (c Config) asksFor(pageSize size.PageSize, count string, origin Origin) bool {
	mentions := func(l line) bool { return l.pools()[pageSize].mentions(count) }
	if c.Loader == GRUB && (count == origin.Sizes[pageSize].Found || mentions(c.line(c.OthersArguments))) {
		return true
	}
	return slices.ContainsFunc(c.Sources, func(s source) bool { return mentions(s.line) }) ||
		slices.ContainsFunc(c.Fixed, func(e entry) bool { return mentions(c.line(e.Cmdline)) })
}
