//go:build packages

package packaging

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/test/rig"
)

// closedPort is bound and does not listen, so it refuses connections and nothing else can take it.
func closedPort(t *testing.T) int {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	rig.Must(t, err)
	t.Cleanup(func() { _ = unix.Close(socket) })
	rig.Must(t, unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := unix.Getsockname(socket)
	rig.Must(t, err)
	return address.(*unix.SockaddrInet4).Port
}

func TestTheSurveyShowsEveryKindOfHostAndLeavesNothing(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		rig.Lacks(t, "root")
	}
	Need(t, "ssh")
	binary, dir := unpack(t, "*_amd64.deb")+"/usr/bin/pghuge", t.TempDir()
	old := rig.Read(t, rig.Repo()+"/internal/fleet/testdata/first-release.json")
	rig.Write(t, dir+"/old.json", strings.ReplaceAll(old, "15/spare", "{{ 6 * 7 }}"))
	rig.Write(t, dir+"/old", "#!/bin/sh\ncat \"$0.json\"\n")
	rig.Must(t, os.Chmod(dir+"/old", 0o755))
	c := NewController(t, fmt.Sprintf(`[postgresql]
gone ansible_connection=ssh ansible_host=127.0.0.1 ansible_port=%d ansible_ssh_args="-F /dev/null"
installed pghuge_executable=%[2]s
failing pghuge_executable=%[2]s pghuge_clusters="['9/none']"
bare pghuge_executable=/nowhere/pghuge
old pghuge_executable=%[3]s/old
[postgresql:vars]
ansible_connection=local
ansible_become=false
`, closedPort(t), binary, dir))
	const ours = `find /etc /run /var/lib /var/log -maxdepth 2 -name '*pghuge*' -printf 'left behind: %p\n'`
	c.Wrapper = []string{rig.Repo() + "/scripts/sandbox.sh", "--without-pool", "sh", "-c", `"$@" && ` + ours, "sh"}

	out := c.Play("pghuge.postgresql.survey", "--check", "-e", "pghuge_controller_executable="+binary).WantChanged(0).
		WantText("5 hosts, 2 clusters", "2 no status, 2 low risk, 2 no cluster", "old 15/main ", "old {{ 6 * 7 }} ",
			"gone - unknown unknown no status", " unreachable: ", `no cluster is called \"9/none\"`, `"Could not reach: gone"`)
	rig.Equal(t, "something left behind", strings.Contains(out.Text, "left behind"), false)
	rig.Equal(t, "the rows of the saved files",
		rig.Sh(t, `"$1" report --format csv "$2"/pghuge-survey/*.json 2>/dev/null | cut -d, -f1,6 | xargs`, binary, c.Dir),
		"hostname,verdict failing,no_status gone,no_status old,low_risk old,low_risk bare,no_cluster installed,no_cluster")
}
