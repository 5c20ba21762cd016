package safefile

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// User is the set of rights that a cluster's files and programs are used with.
type User struct {
	Name   string `json:"name"`
	UID    int    `json:"uid"`
	GID    int    `json:"gid"`
	Groups []int  `json:"groups"`
}

// do runs f on a thread that has u's rights and no capabilities. The kernel
// then makes every check, so no link or race can lend f the rights of root.
// A process that is not root has no rights to shed, and runs f as itself.
func (u *User) do(f func() error) error {
	if u == nil || os.Geteuid() != 0 {
		return f()
	}
	groups, err := unix.Getgroups()
	if err != nil {
		return err
	}
	gid := os.Getegid()

	runtime.LockOSThread()
	defer func() {
		err := errors.Join(setID(unix.SYS_SETRESUID, 0), setID(unix.SYS_SETRESGID, gid), unix.Setgroups(groups))
		if err != nil {
			panic(fmt.Sprintf("cannot take back root's rights: %v", err))
		}
		runtime.UnlockOSThread()
	}()
	err = errors.Join(unix.Setgroups(u.Groups), setID(unix.SYS_SETRESGID, u.GID), setID(unix.SYS_SETRESUID, u.UID))
	if err != nil {
		return fmt.Errorf("cannot act as user %s: %w", u.Name, err)
	}
	return f()
}

// setID sets an effective id of this thread alone; Go's own wrappers set it on every thread.
func setID(call uintptr, id int) error {
	const keep = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, keep, uintptr(id), keep); errno != 0 {
		return errno
	}
	return nil
}
