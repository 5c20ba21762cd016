package safefile

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func rootsFilesAreIntact(t *testing.T, r Root) {
	t.Helper()
	for _, path := range []string{"/etc/conf", "/vault/conf", "/pg/roots"} {
		holds(t, r, path, "secret")
	}
	lists(t, r, "/etc", "conf")
	lists(t, r, "/vault", "conf")
}

func TestLinksLendAUserNoneOfRootsRights(t *testing.T) {
	for name, c := range map[string]struct{ target, path string }{
		"link to root's file":              {"../etc/conf", "/pg/link"},
		"link into root's directory":       {"../vault/conf", "/pg/link"},
		"directory link to root's file":    {"../etc", "/pg/link/conf"},
		"directory link to a closed one":   {"../vault", "/pg/link/conf"},
		"root's file in the user's folder": {"roots", "/pg/link"},
	} {
		t.Run(name, func(t *testing.T) {
			r := sharedTree(t)
			must(t, os.Symlink(c.target, r.Path("/pg/link")))
			user := r.As(nobody)
			_, readErr := user.ReadFile(c.path)
			_, appendErr := user.Append(c.path)
			for call, err := range map[string]error{
				"ReadFile": readErr, "Append": appendErr, "CanReplace": user.CanReplace(c.path),
				"Replace": user.Replace(c.path, []byte("new")),
			} {
				if !errors.Is(err, fs.ErrPermission) {
					t.Errorf("%s = %v, want a permission error", call, err)
				}
			}
			rootsFilesAreIntact(t, r)
			if left := r.Glob("/pg/.*"); len(left) > 0 {
				t.Errorf("%q was left behind", left)
			}
		})
	}
}

func TestLinksSwappedInARaceLendNoneOfRootsRights(t *testing.T) {
	for name, c := range map[string]struct{ swapped, target string }{
		"file":             {"/pg/data/conf", "/etc/conf"},
		"directory":        {"/pg/data", "/etc"},
		"closed directory": {"/pg/data", "/vault"},
	} {
		t.Run(name, func(t *testing.T) {
			r := sharedTree(t)
			mkdir(t, r, "/pg/data", 0o755)
			write(t, r, "/pg/data/conf", "theirs", 0o644)
			give(t, r, "/pg/data", "/pg/data/conf")

			var stop atomic.Bool
			var swapper sync.WaitGroup
			swapper.Go(func() {
				swap := func() {
					_ = unix.Renameat2(unix.AT_FDCWD, r.Path("/pg/link"), unix.AT_FDCWD, r.Path(c.swapped),
						unix.RENAME_EXCHANGE)
				}
				for !stop.Load() {
					// A Replace may have renamed its file over the last link.
					_ = unix.Unlink(r.Path("/pg/link"))
					_ = os.Symlink(r.Path(c.target), r.Path("/pg/link"))
					swap()
					swap()
				}
			})
			// Going on until both sides have won shows that there was a race.
			allowed, denied := 0, 0
			for tries := 0; (allowed < 30 || denied < 30) && tries < 200_000 && !t.Failed(); tries++ {
				data, err := r.As(nobody).ReadFile("/pg/data/conf")
				if string(data) == "secret" {
					t.Error("the user read root's file")
				}
				if err == nil {
					allowed++
				} else {
					denied++
				}
				if tries < 200 {
					_ = r.As(nobody).Replace("/pg/data/conf", []byte("new"))
				}
			}
			stop.Store(true)
			swapper.Wait()
			if denied == 0 {
				t.Error("no read met the link")
			}
			rootsFilesAreIntact(t, r)
		})
	}
}

func TestALinkAtTheTemporaryNameIsNotFollowed(t *testing.T) {
	r := sharedTree(t)
	for _, files := range []Root{r, r.As(nobody)} {
		must(t, os.Symlink("roots", r.Path("/pg/"+tempName("conf"))), files.Replace("/pg/conf", []byte("new")))
		holds(t, r, "/pg/conf", "new")
		rootsFilesAreIntact(t, r)
	}
}

func TestOnlyTheCallingThreadShedsItsRights(t *testing.T) {
	r := sharedTree(t)
	must(t, nobody.do(func() error {
		other := make(chan string)
		go func() { other <- r.Text("/vault/conf") }()
		if mine, others := r.Text("/vault/conf"), <-other; mine != "" || others != "secret" {
			t.Errorf("the user's thread read %q and another %q", mine, others)
		}
		return nil
	}))
	holds(t, r, "/vault/conf", "secret")
}

func TestAUsersGroupsCount(t *testing.T) {
	r := sharedTree(t)
	must(t, os.Chown(r.Path("/pg/roots"), 0, 4242))
	member := r.As(&User{UID: nobody.UID, GID: nobody.GID, Groups: []int{4242}})
	must(t, member.CanReplace("/pg/roots"), member.Replace("/pg/roots", []byte("new")))
	info, err := r.Stat("/pg/roots")
	must(t, err)
	if got := member.Text("/pg/roots"); got != "new" || Owner(info) != 0 || r.As(nobody).Text("/pg/roots") != "" {
		t.Errorf("the file holds %q and belongs to uid %d; want it new, root's and closed to others", got, Owner(info))
	}
}

func TestScratchIsTheUsersAloneAndGoes(t *testing.T) {
	r := sharedTree(t)
	dir, remove, err := r.As(nobody).Scratch(map[string][]byte{"global/control": []byte("x"), "empty/": nil})
	must(t, err)
	info, err := os.Stat(dir)
	if err != nil || Owner(info) != nobody.UID || info.Mode().Perm() != 0o700 || !IsScratch(dir+"/global") {
		t.Errorf("%s is %+v, %v", dir, info, err)
	}
	holds(t, Root{}, dir+"/global/control", "x")
	must(t, os.Symlink(r.Path("/vault"), dir+"/empty/link"))
	remove()
	if (Root{}).Exists(dir) {
		t.Errorf("%s is still there", dir)
	}
	rootsFilesAreIntact(t, r)
}

func TestTrustedNamesWhatOthersCouldWrite(t *testing.T) {
	r := sharedTree(t)
	mkdir(t, r, "/tmp", 0o777|fs.ModeSticky)
	mkdir(t, r, "/open", 0o777)
	for path, mode := range map[string]fs.FileMode{
		"/tmp/roots": 0o644, "/tmp/theirs": 0o644, "/open/conf": 0o600, "/etc/world": 0o666, "/etc/staff": 0o664,
		"/etc/acl": 0o600,
	} {
		write(t, r, path, "", mode)
	}
	for link, target := range map[string]string{"/etc/good": "../tmp/roots", "/etc/bad": "/pg/conf",
		"/tmp/link": "/etc/conf", "/etc/loop": "loop"} {
		must(t, os.Symlink(target, r.Path(link)))
	}
	give(t, r, "/tmp/theirs", "/tmp/link")
	must(t, os.Chown(r.Path("/etc/staff"), 0, 4242))
	setXattr(t, r, "/etc/acl", "system.posix_acl_access", acl(uint32(nobody.UID)))

	for path, want := range map[string]string{
		"/etc/conf": "", "/etc/good": "", "/etc/not/yet": "", "/tmp/roots": "",
		"/pg/roots": "/pg belongs", "/pg/absent": "/pg belongs", "/etc/bad": "/pg belongs",
		"/etc/../pg/conf":    "/pg belongs",
		"/absent/../pg/conf": "/pg belongs", "/tmp/theirs": "/tmp/theirs belongs", "/tmp/link": "/tmp/link belongs",
		"/tmp": "/tmp can be written", "/tmp/": "/tmp can be written", "/open/conf": "/open can be written",
		"/etc/world": "/etc/world can be written", "/etc/staff": "/etc/staff can be written",
		"/etc/acl":  "/etc/acl can be written",
		"/etc/loop": "cannot follow",
	} {
		if err := r.Trusted(path); (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Trusted(%s) = %v, want %q", path, err, want)
		}
	}
	must(t, r.Trusted("/etc/bad", *nobody))
}

func TestScratchRemovesOnlyWhatAKilledRunOfItsUserHasLeft(t *testing.T) {
	r := sharedTree(t)
	inUse, remove, err := r.As(nobody).Scratch(nil)
	must(t, err)
	defer remove()
	made := func(label string, owner int) string {
		dir, err := os.MkdirTemp("/var/tmp", scratchPrefix+label)
		must(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		must(t, errors.Join(os.Symlink(r.Path("/vault"), dir+"/link"), os.Chown(dir, owner, owner)))
		return dir
	}
	link := made("", nobody.UID)
	must(t, errors.Join(os.RemoveAll(link), os.Symlink(r.Path("/vault"), link)))
	stays := map[string]bool{
		inUse: true, link: true, made("", nobody.UID): false, made("", 0): false, made("", nobody.UID-1): true,
		made("labelled-", nobody.UID): true,
	}

	_, removeToo, err := r.As(nobody).Scratch(nil)
	must(t, err)
	removeToo()
	for dir, want := range stays {
		// A test of another package may be sweeping it just now, and this sweep has then passed it by.
		if held, err := os.Open(dir); err == nil && !want {
			must(t, errors.Join(syscall.Flock(int(held.Fd()), syscall.LOCK_EX), held.Close()))
		}
		if _, err := os.Lstat(dir); (err == nil) != want {
			t.Errorf("%s: %v, and it should stay: %t", dir, err, want)
		}
	}
	rootsFilesAreIntact(t, r)
}
