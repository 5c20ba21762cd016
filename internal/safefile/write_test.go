package safefile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestReplaceKeepsOwnerModeAttributesAndLinks(t *testing.T) {
	for name, user := range map[string]*User{"as root": nil, "as the owner": nobody} {
		t.Run(name, func(t *testing.T) {
			r := sharedTree(t)
			attributes := map[string][]byte{"user.note": []byte("kept"), "system.posix_acl_access": acl(4242)}
			for name, value := range attributes {
				setXattr(t, r, "/pg/conf", name, value)
			}
			must(t, os.Chown(r.Path("/pg/conf"), nobody.UID, 4243), os.Symlink("../pg/conf", r.Path("/etc/link")))

			must(t, r.As(user).Replace("/etc/link", []byte("new")))

			holds(t, r, "/pg/conf", "new")
			lists(t, r, "/pg", "conf", "roots")
			if target, err := r.Readlink("/etc/link"); target != "../pg/conf" {
				t.Errorf("the link leads to %q, %v", target, err)
			}
			info, err := r.Stat("/pg/conf")
			must(t, err)
			if gid := info.Sys().(*syscall.Stat_t).Gid; Owner(info) != nobody.UID || gid != 4243 || info.Mode() != 0o770 {
				t.Errorf("the file is %d:%d %v", Owner(info), gid, info.Mode())
			}
			for name, want := range attributes {
				got := make([]byte, len(want))
				if _, err := unix.Getxattr(r.Path("/pg/conf"), name, got); !bytes.Equal(got, want) {
					t.Errorf("%s is %q, %v; want %q", name, got, err, want)
				}
			}
		})
	}
}

func TestReplaceGrantsNothingFromADefaultACL(t *testing.T) {
	r := sharedTree(t)
	setXattr(t, r, "/etc", "system.posix_acl_default", acl(uint32(nobody.UID)))
	must(t, r.Replace("/etc/conf", []byte("secret")))
	if _, err := r.As(nobody).ReadFile("/etc/conf"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("reading as another user gives %v, want a permission error", err)
	}
}

func TestOwnFilesGetTheirModeWhateverTheUmask(t *testing.T) {
	r := tree(t)
	defer unix.Umask(unix.Umask(0o077))
	must(t, r.MakeDir("/a/b", 0o750), r.Put("/a/b/file", []byte("x"), 0o644))
	for path, want := range map[string]fs.FileMode{"/a": 0o755, "/a/b": 0o750, "/a/b/file": 0o644} {
		if info, err := r.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %+v, %v; want mode %v", path, info, err, want)
		}
	}
}

func TestPutFollowsNoLink(t *testing.T) {
	r := tree(t)
	write(t, r, "/file", "old", 0o644)
	must(t, os.Symlink("file", r.Path("/link")))
	if err := r.Put("/link", []byte("new"), 0o644); err == nil {
		t.Error("Put accepted a link")
	}
	holds(t, r, "/file", "old")
}

func TestTidyAndRemoveTakeOnlyWhatTheyName(t *testing.T) {
	r := tree(t)
	mkdir(t, r, "/dir", 0o755)
	write(t, r, "/dir/file", "whole", 0o644)
	write(t, r, "/dir/"+tempName("file"), "ha", 0o600)
	r.Tidy("/dir/file")
	if err := r.Remove("/dir"); err == nil {
		t.Error("Remove took a directory that has a file")
	}
	lists(t, r, "/dir", "file")
	must(t, r.Remove("/dir/file"), r.Remove("/dir/file"), r.Remove("/dir"))
}

func TestOddFilesAreRefusedWithoutWaiting(t *testing.T) {
	r := tree(t)
	mkdir(t, r, "/dir", 0o755)
	write(t, r, "/huge", "", 0o644)
	must(t, unix.Mkfifo(r.Path("/fifo"), 0o644), os.Symlink("/dev/zero", r.Path("/device")),
		os.Truncate(r.Path("/huge"), 1<<36))
	read := func(path string) error { _, err := r.ReadFile(path); return err }
	for _, c := range []struct {
		want string
		call func() error
	}{
		{"a FIFO", func() error { return read("/fifo") }},
		{"a device", func() error { return read("/device") }},
		{"a directory", func() error { return read("/dir") }},
		{"limit of 16 MB", func() error { return read("/huge") }},
		{"a FIFO", func() error { return r.Replace("/fifo", nil) }},
		{"a FIFO", func() error { return r.Put("/fifo", nil, 0o644) }},
		{"a FIFO", func() error { _, err := r.Append("/fifo"); return err }},
	} {
		done := make(chan error, 1)
		go func() { done <- c.call() }()
		select {
		case err := <-done:
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("hung on %s", c.want)
		}
	}
	lists(t, r, "/", "device", "fifo", "huge")
}

func TestAFullDiskLeavesTheOldFileWhole(t *testing.T) {
	r := tree(t)
	// The thread is never unlocked, so it ends with the test and takes its mounts along.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		lacking(t, "root and a mount namespace")
	}
	must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	must(t, unix.Mount("tmpfs", r.Dir, "tmpfs", 0, "size=256k"))
	defer func() { must(t, unix.Unmount(r.Dir, 0)) }()
	write(t, r, "/conf", "old", 0o644)
	give(t, r, "/conf")

	// First part of the new content fits, then none of it.
	for _, filler := range []int{0, 1 << 20} {
		_ = os.WriteFile(r.Path("/filler"), make([]byte, filler), 0o600)
		content := make([]byte, 1<<20)
		for _, err := range []error{r.As(nobody).Replace("/conf", content), r.Put("/conf", content, 0o644),
			r.Put("/new", content, 0o644)} {
			if !errors.Is(err, unix.ENOSPC) {
				t.Errorf("got %v, want no space", err)
			}
		}
		holds(t, r, "/conf", "old")
		lists(t, r, "/", "conf", "filler")
	}
}

func TestAttributesThatCannotBeListedAreNotTakenForNone(t *testing.T) {
	r := tree(t)
	write(t, r, "/old", "", 0o600)
	// Through O_PATH a file can be examined, and the listing of its attributes fails.
	old, err := os.OpenFile(r.Path("/old"), unix.O_PATH, 0)
	must(t, err)
	replacement, err := os.Create(r.Path("/new"))
	must(t, err)
	err = copyAttributes(old, replacement)
	must(t, old.Close(), replacement.Close())
	if err == nil || !strings.Contains(err.Error(), "cannot list the extended attributes of "+old.Name()) {
		t.Errorf("the error is %v", err)
	}
}

func TestAnACLThatCannotBeReadIsNotTakenForNone(t *testing.T) {
	r := tree(t)
	write(t, r, "/plain", "", 0o660)
	for path, want := range map[string]bool{"/plain": true, "/plain/not-a-directory": false} {
		if got := hasNoACL(r.Path(path)); got != want {
			t.Errorf("hasNoACL(%s) is %t", path, got)
		}
	}
}
