package lastresort

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAScriptDoesWhatItsCommandWould(t *testing.T) {
	fillIn := strings.NewReplacer("%%", "%", "%f", "0001", "%p", "pg_wal/X", "%r", "0000").Replace
	for _, command := range []string{
		`echo %f "%p" '%r' $#`, `A='it'\''s' sh -c 'echo "$A" %f'; exit 3`, "date +100%%f\necho %p%p", "kill -TERM $$",
	} {
		script, arguments := asScript(command)
		path := filepath.Join(t.TempDir(), "script")
		if err := os.WriteFile(path, []byte(script), 0o400); err != nil {
			t.Fatal(err)
		}
		direct := exec.Command("sh", "-c", fillIn(command))
		scripted := exec.Command("sh", "-c", fillIn("exec /bin/sh "+path+arguments))
		want, _ := direct.CombinedOutput()
		got, _ := scripted.CombinedOutput()
		if string(got) != string(want) || scripted.ProcessState.String() != direct.ProcessState.String() {
			t.Errorf("%q gave %q and %s, want %q and %s", command, got, scripted.ProcessState, want, direct.ProcessState)
		}
	}
}
