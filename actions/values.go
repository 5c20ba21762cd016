package actions

import (
	"fmt"
	"strings"
)

// Value is one thing that a step changes. Before or After is "" where it is not set.
type Value struct{ Name, Before, After string }

// ValueOf says what a step changes, in words that hold no password. It is false for a step that changes no value.
func ValueOf(step Step) (v Value, changes bool) {
	reverts := false
	switch step := step.(type) {
	case *Pool:
		v = Value{"nr_hugepages", fmt.Sprint(step.Before), fmt.Sprint(step.After)}
	case *OnDemand:
		v = Value{"nr_overcommit_hugepages", fmt.Sprint(step.Before), fmt.Sprint(step.After)}
	case *Setting:
		v = Value{step.Edit.Name, step.Edit.Replaced(), step.Edit.Value}
		reverts = step.Revert
	case *MemberSetting:
		if step.Before != step.After {
			v = Value{step.Edit.Name, strings.Trim(step.Edit.Removed, `"'`), step.Edit.Value}
			reverts = step.Revert
		}
	default:
		diff := step.Describe().Diff
		v = Value{"", activeLines(diff, "-"), activeLines(diff, "+")}
	}
	if reverts {
		v.Before, v.After = v.After, v.Before
	}
	return v, v.Before != v.After
}

// activeLines is one side of a diff, without comments.
func activeLines(diff, sign string) string {
	var active []string
	for line := range strings.Lines(diff) {
		text, onSide := strings.CutPrefix(line, sign)
		if text = strings.TrimSpace(text); onSide && text != "" && !strings.HasPrefix(text, "#") {
			active = append(active, text)
		}
	}
	return strings.Join(active, "\n")
}
