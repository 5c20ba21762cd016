package systemd

import (
	"os"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
)

func TestWhatCannotBeReadOfAUnitIsAnError(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const dir = "/etc/systemd/system"
	must(os.MkdirAll(root.Path(dir), 0o755))
	must(os.WriteFile(root.Path(dir+"/a.service"), []byte("[Service]\nEnvironmentFile=-/etc/a.env\n"), 0o644))
	u, err := ReadUnit(root, "a.service")
	must(err)
	_, err = u.Environment(root, nil)
	must(err)

	// A link to itself cannot be read even by root.
	must(os.Symlink("a.env", root.Path("/etc/a.env")))
	if _, err := u.Environment(root, nil); err == nil {
		t.Error("an EnvironmentFile that cannot be read passed for an empty one")
	}
	must(os.Symlink("a.service.d", root.Path(dir+"/a.service.d")))
	if _, err := ReadUnit(root, "a.service"); err == nil {
		t.Error("a directory of drop-ins that cannot be read passed for an empty one")
	}
}

func TestAnEnvironmentFileIsReadAsRootOnlyIfItIsRootsAlone(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	root := safefile.Root{Dir: t.TempDir()}
	user := &safefile.User{UID: 54321, GID: 54321}
	u := Unit{options: []option{{name: "EnvironmentFile", value: "/env"}}}
	if err := os.WriteFile(root.Path("/env"), []byte("PGDATA=/data\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if env, err := u.Environment(root, user); env["PGDATA"] != "/data" || err != nil {
		t.Errorf("root's file gave %v and %v", env, err)
	}
	if err := os.Chown(root.Path("/env"), user.UID+1, 0); err != nil {
		t.Fatal(err)
	}
	if env, err := u.Environment(root, user); len(env) > 0 || err == nil {
		t.Errorf("another user's file gave %v and %v", env, err)
	}
}
