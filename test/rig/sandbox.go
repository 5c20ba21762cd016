package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// packageDir is where `go test` has started this program.
var packageDir, _ = os.Getwd()

// Repo is the root of the checkout.
func Repo() string {
	for dir := packageDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("run the tests from inside the checkout")
}

// sandboxVariable is set by scripts/sandbox.sh.
const sandboxVariable = "PGHUGE_SANDBOX"

func inSandbox() bool { return os.Getenv(sandboxVariable) != "" }

// Main is TestMain for a package with real tests. As root it builds pghuge and runs the tests in scripts/sandbox.sh.
// The tests that are named as being without the pool run beside the others, and fail if they resize it.
func Main(m *testing.M, withoutPool ...string) {
	if os.Getenv(sandboxVariable) == "without-pool" {
		if err := denyHugePages(); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	if inSandbox() || os.Geteuid() != 0 {
		os.Exit(m.Run())
	}
	err := enterSandbox(withoutPool)
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		fmt.Println(err)
	}
	if err != nil {
		os.Exit(1)
	}
}

func enterSandbox(withoutPool []string) error {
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
	env := append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), templatesVariable+"="+dir+"/templates")
	return runLanes(env, withoutPool)
}

// InOwnSandbox is for a real test in a package without Main. In a sandbox it does what Real does, and reports true.
// Outside one it runs the test again in one, with these variables added, and reports false.
func InOwnSandbox(t *testing.T, variables ...string) bool {
	t.Helper()
	if inSandbox() {
		Real(t)
		return true
	}
	t.Parallel()
	if os.Geteuid() != 0 {
		Lacks(t, "root")
	}
	var output strings.Builder
	cmd := sandboxed(append(os.Environ(), variables...), os.Args[0], "-test.v", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	cmd.Stdout = &output
	cmd.Stderr = &output
	err := cmd.Run()
	t.Log(output.String())
	Must(t, err)
	if strings.Contains(output.String(), "--- SKIP") {
		t.SkipNow()
	}
	return false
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
	// The kernel may still be freeing the pages of the test before this one.
	for began := time.Now(); poolInUse(t); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 3*time.Second {
			Lacks(t, "a huge page pool that no other program is using")
		}
	}
	SetPool(t, 0)
	SetOnDemand(t, 0)
	t.Cleanup(func() {
		KillWatchdogs(t)
		Sh(t, "rm -rf /run/pghuge-answers /var/lib/pghuge /etc/pghuge /etc/sysctl.d/* /etc/sysctl.conf /etc/postgresql/* /var/lib/postgresql/* /dev/shm/*")
		SetPool(t, 0)
		SetOnDemand(t, 0)
	})
}

const poolDir = "/sys/kernel/mm/hugepages/hugepages-2048kB/"

func counter(t testing.TB, name string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(Read(t, poolDir+name)))
	Must(t, err)
	return n
}

func poolInUse(t testing.TB) bool {
	return counter(t, "free_hugepages")-counter(t, "resv_hugepages") != Pool(t)
}

// Pool is the number of 2MB pages.
func Pool(t testing.TB) int { return counter(t, "nr_hugepages") }

// SetPool sets it.
func SetPool(t testing.TB, pages int) {
	t.Helper()
	if Pool(t) == pages && counter(t, "surplus_hugepages") == 0 {
		return
	}
	for range 20 { // a signal can cut the kernel's work short
		if Must(t, os.WriteFile(poolDir+"nr_hugepages", []byte(strconv.Itoa(pages)), 0)); Pool(t) == pages {
			return
		}
	}
	t.Fatalf("the pool has %d pages, not %d", Pool(t), pages)
}

// OnDemand is how many 2MB pages the kernel may add to the pool, and Surplus how many it has.
func OnDemand(t testing.TB) int { return counter(t, "nr_overcommit_hugepages") }

func Surplus(t testing.TB) int { return counter(t, "surplus_hugepages") }

// SetOnDemand sets the former.
func SetOnDemand(t testing.TB, pages int) {
	t.Helper()
	if OnDemand(t) != pages {
		Must(t, os.WriteFile(poolDir+"nr_overcommit_hugepages", []byte(strconv.Itoa(pages)), 0))
	}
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
