// Package packaging tests what pghuge ships in, as far as that needs no guest (`make test-packages`),
// and lends the VM tests its ways to build packages and to run Ansible.
package packaging

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// lintian takes the address of a machine's root for an error.
const builderName, builderAddress = "Test Build", "build@example.org"

// Build runs `make package` into dir, with variables such as "ARCHES=amd64".
func Build(dir string, variables ...string) error {
	args := append([]string{"-C", rig.Repo(), "package", "DIST=" + dir, "DEBFULLNAME=" + builderName, "DEBEMAIL=" + builderAddress}, variables...)
	if out, err := exec.Command("make", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("make package: %w\n%s", err, out)
	}
	return nil
}

// Need ends a test that lacks one of these programs.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			rig.Lacks(t, program+", which scripts/setup-packages.sh installs")
		}
	}
}

// Controller is a private Ansible home with the collection installed.
type Controller struct {
	Dir string
	// Wrapper is the words to put before ansible-playbook.
	Wrapper []string
	t       testing.TB
}

// NewController installs the collection as a user would.
func NewController(t testing.TB, inventory string) *Controller {
	t.Helper()
	Need(t, "ansible-galaxy", "ansible-playbook")
	c := &Controller{Dir: t.TempDir(), t: t}
	rig.Write(t, c.Dir+"/inventory", inventory)
	rig.Write(t, c.Dir+"/ansible.cfg", `[defaults]
inventory = inventory
interpreter_python = /usr/bin/python3
timeout = 120
internal_poll_interval = 0.02
[connection]
pipelining = true
`)
	c.Run("ansible-galaxy", "collection", "install", "--offline", filepath.Join(rig.Repo(), "packaging/ansible")).
		WantExit(0)
	return c
}

// Run runs one of Ansible's programs.
func (c *Controller) Run(words ...string) Output {
	c.t.Helper()
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = c.Dir
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+c.Dir, "XDG_CACHE_HOME="+c.Dir+"/cache",
		"ANSIBLE_CONFIG="+c.Dir+"/ansible.cfg", "ANSIBLE_COLLECTIONS_PATH="+c.Dir+"/collections", "ANSIBLE_NOCOLOR=1")
	out, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		rig.Must(c.t, err)
	}
	c.t.Logf("$ %s\n%s", strings.Join(words, " "), out)
	return Output{Text: string(out), code: cmd.ProcessState.ExitCode(), t: c.t}
}

// Play runs ansible-playbook.
func (c *Controller) Play(args ...string) Output {
	c.t.Helper()
	return c.Run(append(append(c.Wrapper, "ansible-playbook"), args...)...)
}

// Output is what a program of Ansible's printed. The test's log has all of it.
type Output struct {
	Text string
	code int
	t    testing.TB
}

// WantExit asserts the exit code.
func (o Output) WantExit(code int) Output {
	o.t.Helper()
	rig.Equal(o.t, "the exit code", o.code, code)
	return o
}

// WantChanged asserts that a play succeeded, and how many of its tasks changed something.
func (o Output) WantChanged(tasks int) Output {
	o.t.Helper()
	o.WantExit(0)
	total := 0
	recap := regexp.MustCompile(` changed=(\d+) +unreachable=0 `)
	for _, match := range recap.FindAllStringSubmatch(o.WantText("PLAY RECAP").Text, -1) {
		n, _ := strconv.Atoi(match[1])
		total += n
	}
	rig.Equal(o.t, "the number of changed tasks", total, tasks)
	return o
}

// WantText asserts that every part was printed, however Ansible has wrapped the lines.
func (o Output) WantText(parts ...string) Output {
	o.t.Helper()
	text := strings.Join(strings.Fields(o.Text), " ")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			o.t.Fatalf("the output lacks %q", part)
		}
	}
	return o
}
