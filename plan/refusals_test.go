package plan

import (
	"fmt"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

func TestRefusalsAreBoundedAndATimersPushOutNoOthers(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	j, err := OpenState[int](root, "/state")
	rig.Must(t, err)
	for i := range keptRefusals + keptFailures + 4 {
		run := &Run[int]{Role: Apply, Outcome: Refused, Account: &Account{Unit: fmt.Sprint(i)}}
		if i >= keptRefusals+2 {
			run.Role = Refit
		}
		_, err := j.AddRefusal(run)
		rig.Must(t, err)
		rig.Equal(t, "the id", run.ID, i+1)
	}
	kept, err := j.Refusals()
	rig.Must(t, err)
	rig.Equal(t, "the refusals kept", len(kept), keptRefusals+keptFailures)
	rig.Equal(t, "the oldest", kept[0].ID, 3)
	j, err = Open[int](root, "/state")
	rig.Must(t, err)
	rig.Equal(t, "the runs that a rollback goes by", len(j.Runs), 0)
}
