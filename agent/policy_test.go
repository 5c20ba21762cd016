package agent

import (
	"os"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/test/rig"
)

func TestAPolicyThatCannotBeReachedIsNotTakenForRemoved(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	last := &config.Options{Flags: config.Flags{PolicyFile: "/policy.toml"}, Policy: config.Policy{MaxMemoryPercent: 42}}
	policy, err := readLastPolicy(root, "", last)
	rig.Must(t, err)
	rig.Equal(t, "the limit once the file is gone", policy.MaxMemoryPercent, 42)

	rig.Must(t, os.Symlink("policy.toml", root.Path("/policy.toml")))
	_, err = readLastPolicy(root, "", last)
	rig.Equal(t, "a link that loops being an error", err != nil, true)
}
