package lab

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// Machine is what a [VM] and a [Container] have in common: a root shell and files.
// Its methods fail its test when the lab itself goes wrong.
type Machine struct {
	t     testing.TB
	shell func() *shell
}

// Run runs script as root with "bash -euo pipefail" and returns its standard output, less the
// final newlines, as $(...) would. It fails the test unless the script exits 0.
func (m *Machine) Run(script string) string {
	m.t.Helper()
	result := m.Try(script)
	if result.Code != 0 {
		m.t.Fatalf("the script above exited with status %d", result.Code)
	}
	return strings.TrimRight(result.Stdout, "\n")
}

// Try is Run for a script that may fail. The output in its result is untouched.
//
// Both wait until the script's output is closed, so redirect that of background processes.
func (m *Machine) Try(script string) Result {
	m.t.Helper()
	began := time.Now()
	result, err := m.shell().exec(bash(script), nil)
	outcome := fmt.Sprintf("exit %d", result.Code)
	if err != nil {
		outcome = "no exit status"
	}
	m.t.Logf("$ %s\n%s%s(%s, %s)", strings.TrimSpace(script),
		prefixLines("| ", result.Stdout), prefixLines("! ", result.Stderr), outcome, since(began))
	m.must(err)
	return result
}

func (m *Machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func prefixLines(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(prefix + strings.TrimSuffix(line, "\n") + "\n")
	}
	return out.String()
}
