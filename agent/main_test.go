package agent

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestEveryCommandHasABody(t *testing.T) {
	commands := Commands().Commands()
	for _, cmd := range commands {
		rig.Equal(t, cmd.Name()+" having a body", bodies[cmd.Name()] != nil, true)
	}
	rig.Equal(t, "the bodies", len(bodies), len(commands))
}
