package history

import (
	"os"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/policies/state"
)

func TestAStateThatCannotBeReadAgainIsAnErrorAndIsKept(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	if err := os.Chmod(root.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	h, err := Open(root, "/state", false)
	if err != nil {
		t.Fatal(err)
	}
	h.State.Scheduled = []state.Scheduled{{DataDirs: []string{"/data"}}}
	if err := h.SaveState(h.State); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(root.Path("/state/state.json"), []byte(`{"format": 1, "state": {`), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := h.ReloadState(); err == nil || len(h.State.Scheduled) != 1 {
		t.Errorf("got %v, and the state %+v", err, h.State)
	}
}
