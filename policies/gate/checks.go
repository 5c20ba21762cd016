package gate

import "github.com/pghuge/pghuge/internal/finding"

// answer is one check's. Its blockers mean never, and busy means not now.
type answer struct {
	findings finding.List
	busy     []string
	// declined leaves the restart pending until someone acts. It is nil if the check has no such reason.
	declined  *Verdict
	unchecked []string
}

// checks is the gate. It is run when planning and again just before each stop, in every mode and with every launcher.
var checks = []struct {
	name string
	run  func(Candidate) answer
}{
	{"that it would start again", wouldStart},
	{"that its standbys could follow it", standbysFollow},
	{"that it would offer what it does now", sameOffer},
	{"work in progress", workInProgress},
	{"what else the restart activates", sideEffects},
}
