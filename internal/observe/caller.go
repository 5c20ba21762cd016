package observe

import (
	"cmp"
	"os"
	"os/user"
	"strconv"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/safefile"
)

// noLogin is the login uid of a process that no login has started.
const noLogin = "4294967295"

// Caller names the person behind this process, or else its own user, and the systemd service that it runs in.
func Caller(root safefile.Root) (name, unit string) {
	unit = kernel.ReadCgroups(root, "self").Service()
	for _, variable := range []string{"SUDO_USER", "DOAS_USER"} {
		if name := os.Getenv(variable); name != "" && name != "root" {
			return name, unit
		}
	}
	// su sets no variable, and `sudo su -` drops sudo's. The kernel remembers who logged in.
	uid := root.Text("/proc/self/loginuid")
	if uid == "" || uid == "0" || uid == noLogin {
		uid = cmp.Or(nearestUser(root), strconv.Itoa(os.Getuid()))
	}
	if account, err := user.LookupId(uid); err == nil {
		return account.Username, unit
	}
	return "uid " + uid, unit
}

// nearestUser is the real uid of the closest ancestor that is not root's, or "".
func nearestUser(root safefile.Root) string {
	// The bound is for a pid that is used again while we climb.
	for pid, depth := os.Getpid(), 0; pid > 0 && depth < 64; depth++ {
		status := kernel.ReadStatus(root, pid)
		if u, known := status.User(); known && u.UID != 0 {
			return strconv.Itoa(u.UID)
		}
		if pid = 0; len(status["PPid"]) > 0 {
			pid = status["PPid"][0]
		}
	}
	return ""
}
