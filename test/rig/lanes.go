package rig

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// runLanes runs this test binary again in sandboxes. The tests that use the pool share one, since there is one pool.
// Each of the others gets a sandbox without it, a few at a time.
func runLanes(env []string, withoutPool []string) error {
	all, err := listTests(".")
	if err != nil {
		return err
	}
	for _, name := range withoutPool {
		if !slices.Contains(all, name) {
			return fmt.Errorf("%s is listed as a test without the pool, and does not exist", name)
		}
	}
	flag.Parse()
	if !selectsWholeTests() {
		return sandboxed(env, commandLine()...).Run()
	}
	selected, err := listTests(cmp.Or(flagValue("test.run"), "."))
	if err != nil {
		return err
	}
	if skip := flagValue("test.skip"); skip != "" {
		skipped, err := listTests(skip)
		if err != nil {
			return err
		}
		selected = slices.DeleteFunc(selected, func(name string) bool { return slices.Contains(skipped, name) })
	}

	var lanes lanes
	var withPool []string
	for _, name := range selected {
		if !slices.Contains(withoutPool, name) {
			withPool = append(withPool, name)
		}
	}
	if len(withPool) > 0 {
		lanes.Go(func() { lanes.run(sandboxed(env, argsFor(withPool...)...)) })
	}
	slots := make(chan struct{}, runtime.NumCPU())
	for _, name := range withoutPool {
		if slices.Contains(selected, name) {
			slots <- struct{}{}
			lanes.Go(func() {
				lanes.run(sandboxed(env, append([]string{"--without-pool"}, argsFor(name)...)...))
				<-slots
			})
		}
	}
	lanes.Wait()
	if lanes.err != nil {
		fmt.Println("FAIL")
		return lanes.err
	}
	fmt.Println("PASS")
	return nil
}

func flagValue(name string) string { return flag.Lookup(name).Value.String() }

// selectsWholeTests reports whether the flags ask for tests by their names alone.
func selectsWholeTests() bool {
	for _, name := range []string{"test.list", "test.bench", "test.fuzz"} {
		if flagValue(name) != "" {
			return false
		}
	}
	return !strings.Contains(flagValue("test.run")+flagValue("test.skip"), "/")
}

func listTests(pattern string) ([]string, error) {
	list := exec.Command(os.Args[0], "-test.list="+pattern)
	list.Env = append(os.Environ(), sandboxVariable+"=list")
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot list the tests that match %q: %w", pattern, err)
	}
	isBenchmark := func(name string) bool { return strings.HasPrefix(name, "Benchmark") }
	return slices.DeleteFunc(strings.Fields(string(out)), isBenchmark), nil
}

// commandLine is this program's, less the log by which `go test` caches a result. The result depends on the built
// pghuge, which that log would not show.
func commandLine() []string {
	return slices.DeleteFunc(slices.Clone(os.Args), func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile=") })
}

// argsFor is that command line, narrowed to some tests.
func argsFor(tests ...string) []string {
	return append(commandLine(), "-test.run=^("+strings.Join(tests, "|")+")$")
}

func sandboxed(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(Repo(), "scripts/sandbox.sh"), args...)
	cmd.Env = env
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd
}

// lanes gathers the output and the errors of sandboxes that run side by side.
type lanes struct {
	sync.WaitGroup
	mutex sync.Mutex
	err   error
}

// verdict is the line that ends a test binary's output. Under -json it begins with a control character.
var verdict = regexp.MustCompile(`(?m)^\x16?(PASS|FAIL)\n`)

func (l *lanes) run(cmd *exec.Cmd) {
	var output strings.Builder
	cmd.Stdout = &output
	cmd.Stderr = &output
	err := cmd.Run()

	l.mutex.Lock()
	defer l.mutex.Unlock()
	fmt.Print(verdict.ReplaceAllString(output.String(), ""))
	l.err = errors.Join(l.err, err)
}
