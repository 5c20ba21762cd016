package observe

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strconv"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Caller names the person behind this process, or else its own user, and the systemd service that it runs in.
func Caller(root safefile.Root) (name, unit string) {
	unit = kernel.ReadCgroups(proc.Self(root)).Service()
	for _, variable := range []string{"SUDO_USER", "DOAS_USER"} {
		if name := os.Getenv(variable); name != "" && name != "root" {
			return name, unit
		}
	}
	// su sets no variable, and `sudo su -` drops sudo's. The kernel remembers who logged in.
	uid, loggedIn := proc.Self(root).LoginUID()
	if !loggedIn || uid == 0 {
		uid = cmp.Or(nearestUser(root), os.Getuid())
	}
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username, unit
	}
	return fmt.Sprint("uid ", uid), unit
}

// nearestUser is the real uid of the closest ancestor that is not root's, or 0.
func nearestUser(root safefile.Root) int {
	// The bound is for a pid that is used again while we climb.
	const mostAncestors = 64
	pid := os.Getpid()
	for range mostAncestors {
		status := proc.Of(root, pid).Status()
		if u, known := status.User(); !known || u.UID != 0 {
			return u.UID
		}
		pid = status.Parent()
	}
	return 0
}
