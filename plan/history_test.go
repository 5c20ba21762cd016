package plan

import (
	"fmt"
	"testing"
)

func TestWhatARollbackUndoesAndWhatIsUnsettled(t *testing.T) {
	type runs = []Run[string]
	apply := func(o Outcome) Run[string] { return Run[string]{Role: Apply, Outcome: o} }
	refit := func(o Outcome) Run[string] { return Run[string]{Role: Refit, Outcome: o} }
	rollback := func(o Outcome, ids ...int) Run[string] { return Run[string]{Role: Rollback, Outcome: o, Undoes: ids} }
	applied := apply(Applied)
	ids := func(list []*Run[string]) (ids []int) {
		for _, run := range list {
			ids = append(ids, run.ID)
		}
		return ids
	}
	for name, c := range map[string]struct {
		runs runs
		// want is the runs to undo, those to undo with --all, and the unsettled ones.
		want string
	}{
		"nothing":                       {nil, "[] [] []"},
		"the last apply and its refits": {runs{applied, refit(Applied), applied, refit(Applied)}, "[3 4] [1 2 3 4] []"},
		"an apply that undid itself":    {runs{applied, apply(Undone)}, "[1] [1] []"},
		"an interrupted apply":          {runs{applied, apply(interrupted), refit(Applied)}, "[2 3] [1 2 3] [2]"},
		"an interrupted refit":          {runs{applied, refit(interrupted)}, "[1 2] [1 2] []"},
		"an apply that continues another": {runs{applied, apply(interrupted),
			{Role: Apply, Outcome: Applied, Continues: true}}, "[2 3] [1 2 3] []"},
		"one apply at a time": {runs{applied, applied, rollback(Applied, 2)}, "[1] [1] []"},
		"all rolled back":     {runs{applied, applied, rollback(Applied, 1, 2)}, "[] [] []"},
		"a broken rollback of everything": {runs{applied, applied, rollback(interrupted, 1, 2), refit(Applied)},
			"[1 2 4] [1 2 4] [3]"},
		"a rollback that owes a restart": {runs{applied, applied,
			{Role: Rollback, Outcome: Applied, Owed: true, Undoes: []int{2}}}, "[2] [1 2] []"},
		"an apply after a broken one": {runs{applied, rollback(Attention, 1), applied}, "[3] [1 3] []"},
		"two failures in a row":       {runs{apply(Attention), rollback(interrupted, 1)}, "[1] [1] [1 2]"},
	} {
		j := &Journal[string]{}
		for i, run := range c.runs {
			run.ID = i + 1
			j.Runs = append(j.Runs, &run)
		}
		if got := fmt.Sprint(ids(j.ToUndo(false)), ids(j.ToUndo(true)), ids(j.Unsettled())); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
