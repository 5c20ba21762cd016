package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Repo is the root of the checkout.
func Repo() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../..")
}

func inSandbox() bool { return os.Getenv("PGHUGE_SANDBOX") != "" }

// Main is TestMain for a package with real tests. As root it builds pghuge and runs the tests in scripts/sandbox.sh.
func Main(m *testing.M) {
	if inSandbox() || os.Geteuid() != 0 {
		os.Exit(m.Run())
	}
	err := enterSandbox()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		fmt.Println(err)
	}
	if err != nil {
		os.Exit(1)
	}
}

func enterSandbox() error {
	dir, err := os.MkdirTemp("", "pghuge-bin-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// Some tests run the binary as another user.
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-trimpath", "-o", dir, "./cmd/pghuge")
	build.Dir, build.Env = Repo(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build pghuge: %s", out)
	}
	tests := exec.Command(filepath.Join(Repo(), "scripts/sandbox.sh"), os.Args...)
	tests.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	return tests.Run()
}

// Lacks ends a test that this machine cannot run: as skipped, or as failed in CI.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs " + what)
	}
	t.Skip("needs " + what)
}

// Real begins a test with an empty pool and no trace of pghuge, and ends it the same way.
func Real(t testing.TB) {
	t.Helper()
	if !inSandbox() {
		Lacks(t, "root")
	}
	if counter(t, "free_hugepages")-counter(t, "resv_hugepages") != Pool(t) {
		Lacks(t, "a huge page pool that no other program is using")
	}
	SetPool(t, 0)
	t.Cleanup(func() {
		KillWatchdogs(t)
		Sh(t, "rm -rf /run/pghuge-answers /var/lib/pghuge /etc/pghuge /etc/sysctl.d/* /etc/sysctl.conf /etc/postgresql/* /var/lib/postgresql/* /dev/shm/*")
		SetPool(t, 0)
	})
}

const poolDir = "/sys/kernel/mm/hugepages/hugepages-2048kB/"

func counter(t testing.TB, name string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(Read(t, poolDir+name)))
	Must(t, err)
	return n
}

// Pool is the number of 2MB pages.
func Pool(t testing.TB) int { return counter(t, "nr_hugepages") }

// SetPool sets it.
func SetPool(t testing.TB, pages int) {
	t.Helper()
	for range 20 { // a signal can cut the kernel's work short
		if Must(t, os.WriteFile(poolDir+"nr_hugepages", []byte(strconv.Itoa(pages)), 0)); Pool(t) == pages {
			return
		}
	}
	t.Fatalf("the pool has %d pages, not %d", Pool(t), pages)
}

// Hold takes pages as another program would, until release is called or the test ends.
func Hold(t testing.TB, pages int) (release func()) {
	t.Helper()
	memory, err := unix.Mmap(-1, 0, pages<<21, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_ANON|unix.MAP_SHARED|unix.MAP_HUGETLB|21<<unix.MAP_HUGE_SHIFT)
	Must(t, err)
	release = func() { _ = unix.Munmap(memory) }
	t.Cleanup(release)
	return release
}
