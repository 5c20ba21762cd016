package agent

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func TestEveryObjectSaysWhereAndWhenItWasMade(t *testing.T) {
	h := newTree(t, 2048)
	hostname, err := os.Hostname()
	rig.Must(t, err)
	for _, command := range []string{"status", "check", "plan", "history", "rollback", "no-such-command"} {
		began := time.Now().Truncate(time.Second)
		var stamp struct {
			Hostname string
			Time     time.Time
		}
		rig.Must(t, json.Unmarshal([]byte(h.pghuge(command).Stdout), &stamp))
		rig.Equal(t, "the hostname of "+command, stamp.Hostname, hostname)
		rig.Equal(t, "a time within "+command, !stamp.Time.Before(began) && !stamp.Time.After(time.Now()), true)
		rig.Equal(t, "its zone", stamp.Time.Location(), time.UTC)
	}
}
