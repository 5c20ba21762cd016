package safefile

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

var nobody = &User{Name: "nobody", UID: 65534, GID: 65534}

// lacking skips a test that this machine cannot run, except in CI, which must run them all.
func lacking(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// tree makes a tree that every user can enter.
func tree(t *testing.T) Root {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err, os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755))
	return Root{Dir: dir}
}

// sharedTree has nobody's /pg/conf, and a file that root alone can use in /etc, /vault and /pg.
func sharedTree(t *testing.T) Root {
	if os.Geteuid() != 0 {
		lacking(t, "root")
	}
	r := tree(t)
	mkdir(t, r, "/pg", 0o755)
	mkdir(t, r, "/etc", 0o755)
	mkdir(t, r, "/vault", 0o700)
	write(t, r, "/pg/conf", "theirs", 0o644)
	write(t, r, "/pg/roots", "secret", 0o660)
	write(t, r, "/etc/conf", "secret", 0o660)
	write(t, r, "/vault/conf", "secret", 0o666)
	give(t, r, "/pg", "/pg/conf")
	return r
}

func mkdir(t *testing.T, r Root, path string, mode fs.FileMode) {
	t.Helper()
	must(t, os.Mkdir(r.Path(path), mode), os.Chmod(r.Path(path), mode))
}

func write(t *testing.T, r Root, path, content string, mode fs.FileMode) {
	t.Helper()
	must(t, os.WriteFile(r.Path(path), []byte(content), mode), os.Chmod(r.Path(path), mode))
}

func give(t *testing.T, r Root, paths ...string) {
	t.Helper()
	for _, path := range paths {
		must(t, os.Lchown(r.Path(path), nobody.UID, nobody.GID))
	}
}

func holds(t *testing.T, r Root, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(r.Path(path)); string(got) != want || err != nil {
		t.Errorf("%s holds %.40q, %v; want %q", path, got, err, want)
	}
}

func lists(t *testing.T, r Root, dir string, want ...string) {
	t.Helper()
	if got, err := r.ListFiles(dir); !slices.Equal(got, want) || err != nil {
		t.Errorf("%s has %q, %v; want %q", dir, got, err, want)
	}
}

func setXattr(t *testing.T, r Root, path, name string, value []byte) {
	t.Helper()
	err := unix.Setxattr(r.Path(path), name, value, 0)
	if errors.Is(err, unix.ENOTSUP) {
		lacking(t, "a file system with "+name)
	}
	must(t, err)
}

// acl is the kernel's form of an ACL that lets the file's owner and one other user do anything.
func acl(uid uint32) []byte {
	const owner, user, group, mask, other, noID = 1, 2, 4, 0x10, 0x20, 1<<32 - 1
	data := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{owner, 7, noID}, {user, 7, uid}, {group, 0, noID}, {mask, 7, noID},
		{other, 0, noID}} {
		data = binary.LittleEndian.AppendUint32(data, entry[0]|entry[1]<<16)
		data = binary.LittleEndian.AppendUint32(data, entry[2])
	}
	return data
}
