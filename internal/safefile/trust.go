package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Owner is the uid that owns a file.
func Owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// Trusted reports why someone other than root, this process's user and the
// users in also could decide what path holds: by writing it, a directory above
// it, or a link on the way. Its last elements need not exist.
func (r Root) Trusted(path string, also ...User) error {
	uids := []int{0, os.Geteuid()}
	gids := []int{0, os.Getegid()}
	for _, u := range also {
		uids = append(uids, u.UID)
		gids = append(gids, u.GID)
	}
	at := "/"
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(r.Path(next))
		if errors.Is(err, fs.ErrNotExist) {
			at = next // a later ".." may lead back to what does exist
			continue
		} else if err != nil {
			return err
		}
		if !slices.Contains(uids, Owner(info)) {
			return fmt.Errorf("%s belongs to uid %d, who could steer root through it", next, Owner(info))
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			target, err := os.Readlink(r.Path(next))
			links++
			if err != nil || links > 40 {
				return fmt.Errorf("cannot follow the link %s", next)
			}
			if filepath.IsAbs(target) {
				at = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
			continue
		}
		// With an ACL, the group bits stand for every user and group that it names.
		ownGroup := hasNoACL(r.Path(next)) && slices.Contains(gids, int(info.Sys().(*syscall.Stat_t).Gid))
		shared := info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && !ownGroup
		// In a sticky directory such as /tmp, nobody else can replace an entry that passes this check.
		if shared && (info.Mode()&fs.ModeSticky == 0 || len(rest) == 0) {
			return fmt.Errorf("%s can be written by other users, who could steer root through it", next)
		}
		at = next
	}
	return nil
}

// hasNoACL reports whether the file at a real path is known to have no access control list.
func hasNoACL(path string) bool {
	_, err := unix.Lgetxattr(path, aclAttribute, nil)
	return errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP)
}
