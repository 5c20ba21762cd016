package packaging

import (
	"testing"

	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/test/rig"
)

func TestRemovingTheDebTakesTheWindowTimerAndAnUpgradeDoesNot(t *testing.T) {
	root := t.TempDir()
	for _, path := range []string{systemd.WindowTimerFile, systemd.WindowTimerLink, systemd.WindowServiceFile} {
		rig.Write(t, root+path, "")
	}
	left := func(action string) string {
		return rig.Sh(t, `DPKG_ROOT=$1 sh "$2/packaging/deb/postrm.sh" "$3"; find "$1" -type f | wc -l`, root, rig.Repo(), action)
	}
	rig.Equal(t, "the files after an upgrade", left("upgrade"), "3")
	rig.Equal(t, "the files after a removal", left("remove"), "pghuge: warning: a restart was scheduled, and will not happen.\n0")
}
