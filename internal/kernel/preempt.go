package kernel

import (
	"bytes"
	"compress/gzip"
	"io"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

// PreemptMode is how readily the scheduler takes a CPU from a task that is inside the kernel.
type PreemptMode string

// The modes. It is "" where nothing shows the mode.
const (
	PreemptNone      PreemptMode = "none"
	PreemptVoluntary PreemptMode = "voluntary"
	PreemptLazy      PreemptMode = "lazy"
	PreemptFull      PreemptMode = "full"
)

// PreemptSource is the evidence for a mode.
type PreemptSource string

// The sources, best first. The release proves nothing: vendors keep modes that mainline has dropped.
const (
	FromDebugfs PreemptSource = "debugfs"
	FromLog     PreemptSource = "kernel_log"
	FromCmdline PreemptSource = "cmdline"
	FromConfig  PreemptSource = "kernel_config"
)

// Preemption is the running kernel's mode, and how it was found.
type Preemption struct {
	Mode   PreemptMode   `json:"Mode"`
	Source PreemptSource `json:"Source"`
}

const modes = `(none|voluntary|lazy|full)`

var (
	modeInDebugfs = regexp.MustCompile(`\(` + modes + `\)`)
	// The kernel also logs "Dynamic Preempt: unsupported mode: none".
	modeInLog     = regexp.MustCompile(`(?m)Dynamic Preempt: ` + modes + `$`)
	modeInCmdline = regexp.MustCompile(`^preempt=` + modes + `$`)
)

func lastMode(pattern *regexp.Regexp, texts ...string) (mode PreemptMode) {
	for _, text := range texts {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			mode = PreemptMode(match[1])
		}
	}
	return mode
}

// findPreemption takes the best evidence there is. The log and the configuration are large, and are read only if needed.
func findPreemption(debugfs, cmdline string, log, config func() string) Preemption {
	if mode := lastMode(modeInDebugfs, debugfs); mode != "" {
		return Preemption{mode, FromDebugfs}
	}
	if mode := lastMode(modeInLog, log()); mode != "" {
		return Preemption{mode, FromLog}
	}
	options := config()
	has := func(option string) bool { return strings.Contains("\n"+options, "\nCONFIG_"+option+"=y") }
	// What follows "--" is init's, and a kernel that is not dynamic ignores the argument.
	forKernel, _, _ := strings.Cut(" "+cmdline+" ", " -- ")
	mode := lastMode(modeInCmdline, strings.Fields(forKernel)...)
	if mode != "" && (options == "" || has("PREEMPT_DYNAMIC")) {
		return Preemption{mode, FromCmdline}
	}
	switch {
	case has("PREEMPT_LAZY"):
		return Preemption{PreemptLazy, FromConfig}
	case has("PREEMPT"), has("PREEMPT_RT"):
		return Preemption{PreemptFull, FromConfig}
	case has("PREEMPT_VOLUNTARY"):
		return Preemption{PreemptVoluntary, FromConfig}
	case has("PREEMPT_NONE"):
		return Preemption{PreemptNone, FromConfig}
	}
	return Preemption{}
}

func readPreemption(root safefile.Root, release string) Preemption {
	return findPreemption(root.Text("/sys/kernel/debug/sched/preempt"), root.Text("/proc/cmdline"),
		func() string { return readLog(root) }, func() string { return readConfig(root, release) })
}

// readLog copies the kernel's ring buffer and leaves it as it is. Most distributions allow that to root alone.
func readLog(root safefile.Root) string {
	if root.Dir != "" {
		return "" // the log is no file, so another tree has none
	}
	length, err := unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
	if err != nil {
		return ""
	}
	// As text the records take more room than in the ring, and what does not fit is cut from the start,
	// where the mode is.
	buffer := make([]byte, 2*length)
	n, _ := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, buffer)
	return string(buffer[:max(n, 0)])
}

func readConfig(root safefile.Root, release string) string {
	packed, _ := root.ReadFile("/proc/config.gz")
	if reader, err := gzip.NewReader(bytes.NewReader(packed)); err == nil {
		if config, err := io.ReadAll(reader); err == nil {
			return string(config)
		}
	}
	if config := root.Text("/boot/config-" + release); config != "" {
		return config
	}
	return root.Text("/lib/modules/" + release + "/config")
}
