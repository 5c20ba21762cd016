package host

import (
	"regexp"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheRecordOfARealRestartHasItsFiguresAndNoPassword(t *testing.T) {
	c := running(t)
	c.Set("max_connections = 23")
	c.Set("cluster_name = '" + rig.Secret + "'")
	rig.Command(t, []string{"env", "SUDO_USER=alice"}, "apply", "--yes", "--reason", "CHG-7").Report().Want(0, "applied")
	record := rig.Pghuge(t, "history", "1")
	wantNoSecret(t, record)
	rig.Equal(t, "who and why", record.Runs[0].User+" "+record.Runs[0].Reason, "alice CHG-7")
	_, text, _ := rig.Text(t, "history", "1")
	t.Log(text)
	for _, pattern := range []string{
		`was away for \d+\.\d+ s`, `also activated: cluster_name, max_connections = 23 \(now \d+\)`,
		`its page tables: [\d.]+ \w+ → [\d.]+ \w+`, `page tables +[\d.]+ \w+ → [\d.]+ \w+ \(all`,
	} {
		rig.Equal(t, "finding "+pattern, regexp.MustCompile(pattern).MatchString(text), true)
	}
}
