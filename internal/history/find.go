package history

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Listing is the runs that `history` shows, oldest first.
type Listing struct {
	*History
	Shown []*Run
}

// List has every run, the refused ones too. The error is about refused runs that could not be read.
func (h *History) List() (*Listing, error) {
	refused, err := h.Refusals()
	all := slices.Concat(h.Runs, refused)
	slices.SortStableFunc(all, func(a, b *Run) int { return a.ID - b.ID })
	return &Listing{h, all}, err
}

// Keep narrows the listing to one run.
func (l *Listing) Keep(id int) error {
	if len(l.Shown) == 0 {
		return fmt.Errorf("there is no run %d: this host has no runs yet", id)
	}
	last := l.Shown[len(l.Shown)-1].ID
	l.Shown = slices.DeleteFunc(l.Shown, func(run *Run) bool { return run.ID != id })
	switch {
	case len(l.Shown) > 0:
		return nil
	case id < last:
		return fmt.Errorf("run %d is not kept any more: old refusals and failed refits are removed. "+
			"Try `journalctl PGHUGE_RUN=%[1]d`", id)
	}
	return fmt.Errorf("there is no run %d: the last is %d. `pghuge history` lists them", id, last)
}

// ParseID reads a run's number.
func ParseID(text string) (int, error) {
	id, err := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(text), "#"))
	if err != nil || id < 1 {
		return 0, fmt.Errorf("%q is not the number of a run: `pghuge history` lists them", text)
	}
	return id, nil
}
