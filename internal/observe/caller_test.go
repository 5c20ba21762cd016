package observe

import (
	"fmt"
	"os"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

func TestTheCallerIsThePersonBehindRoot(t *testing.T) {
	for name, test := range map[string]struct{ sudo, doas, login, parent, want string }{
		"sudo":               {sudo: "alice", login: "70001", want: "alice"},
		"doas":               {doas: "bob", want: "bob"},
		"sudo under sudo -i": {sudo: "root", login: "70001", want: "uid 70001"},
		"su after a login":   {login: "65534", want: "nobody"},
		"su without a login": {login: "4294967295", parent: "70002", want: "uid 70002"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SUDO_USER", test.sudo)
			t.Setenv("DOAS_USER", test.doas)
			root := safefile.Root{Dir: t.TempDir()}
			rig.Write(t, root.Path("/proc/self/loginuid"), test.login)
			rig.Write(t, root.Path("/proc/self/cgroup"), "0::/system.slice/cron.service\n")
			rig.Write(t, root.Path(fmt.Sprintf("/proc/%d/status", os.Getpid())), "PPid:\t1\nUid:\t0\nGid:\t0\n")
			rig.Write(t, root.Path("/proc/1/status"), "PPid:\t0\nUid:\t"+test.parent+"\nGid:\t0\n")
			user, unit := Caller(root)
			rig.Equal(t, "the caller", user+" in "+unit, test.want+" in cron.service")
		})
	}
}
