package rig

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Watchdogs lists the watchdogs that the sandbox's runs have started.
func Watchdogs(t testing.TB) (pids []int) {
	for field := range strings.FieldsSeq(Sh(t, "pgrep -f '^pghuge watchdog ' || true")) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

// KillWatchdogs ends them, as a power cut would.
func KillWatchdogs(t testing.TB) {
	for _, pid := range Watchdogs(t) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
	}
	Await(t, "no watchdog is left", func() bool { return Watchdogs(t) == nil })
}
