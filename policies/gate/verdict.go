// Package gate answers whether a server may be stopped now.
package gate

import (
	"fmt"

	"github.com/pghuge/pghuge/internal/finding"
)

// Answer is the gate's, for a plan and for the moment before a stop. The zero value is not Go.
type Answer int

const (
	// Unknown is a check that could not be made. It is waited out like Wait.
	Unknown Answer = iota
	// Go lets the stop happen.
	Go
	// Wait is for work that a restart now would ruin.
	Wait
	// Decline leaves the restart pending at once, since waiting would change nothing.
	Decline
	// Refuse is for a server that would not come back.
	Refuse
	// Gone is for a server that is no longer the one that was planned for.
	Gone
)

// Verdict is an answer with its reason.
type Verdict struct {
	Answer Answer
	// Why is a clause for people, and Fix what would help.
	Why, Fix string
	// Blockers are the reasons of a Refuse.
	Blockers finding.List
}

// Pass is the verdict of a check that has found nothing.
func Pass() Verdict { return Verdict{Answer: Go} }

// Say makes a verdict.
func Say(answer Answer, format string, args ...any) Verdict {
	return Verdict{Answer: answer, Why: fmt.Sprintf(format, args...)}
}

// Declined is the verdict that leaves a restart pending. fix may be "".
func Declined(why, fix string) Verdict { return Verdict{Answer: Decline, Why: why, Fix: fix} }

// Passes reports whether the stop may happen.
func (v Verdict) Passes() bool { return v.Answer == Go }

// Waits reports whether a later look may pass.
func (v Verdict) Waits() bool { return v.Answer == Wait || v.Answer == Unknown }

var weight = map[Answer]int{Go: 0, Unknown: 1, Wait: 1, Decline: 2, Refuse: 3, Gone: 4}

// And is the weightier of two verdicts, or the first.
func (v Verdict) And(other Verdict) Verdict {
	if weight[other.Answer] > weight[v.Answer] {
		return other
	}
	return v
}
