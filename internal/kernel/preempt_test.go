package kernel

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
)

func preemptionOf(debugfs, log, cmdline, config string) Preemption {
	return findPreemption(debugfs, cmdline, func() string { return log }, func() string { return config })
}

func TestPreemptionGoesByTheBestEvidence(t *testing.T) {
	const dynamic = "# CONFIG_PREEMPT is not set\nCONFIG_PREEMPT_BUILD=y\nCONFIG_PREEMPT_LAZY=y\nCONFIG_PREEMPT_DYNAMIC=y"
	for name, c := range map[string]struct {
		debugfs, log, cmdline, config string
		want                          Preemption
	}{
		"debugfs": {"none voluntary (full) lazy", "Dynamic Preempt: none\n", "preempt=none", dynamic,
			Preemption{PreemptFull, FromDebugfs}},
		"the last message": {"", "<6>[0.1] Dynamic Preempt: none\n<6>[9.0] Dynamic Preempt: full\n", "", dynamic,
			Preemption{PreemptFull, FromLog}},
		"a rejected mode": {"", "Dynamic Preempt: lazy\nDynamic Preempt: unsupported mode: none\n", "preempt=none",
			dynamic, Preemption{PreemptLazy, FromLog}},
		"the last argument": {"", "", "preempt=full ro preempt=none", dynamic, Preemption{PreemptNone, FromCmdline}},
		"no configuration":  {"", "", "preempt=voluntary", "", Preemption{PreemptVoluntary, FromCmdline}},
		"init's argument":   {"", "", "x.preempt=full -- preempt=none", dynamic, Preemption{PreemptLazy, FromConfig}},
		"not dynamic":       {"", "", "preempt=full", "CONFIG_PREEMPT_NONE=y", Preemption{PreemptNone, FromConfig}},
		"real time":         {"", "", "", "CONFIG_PREEMPT_RT=y", Preemption{PreemptFull, FromConfig}},
		"voluntary":         {"", "", "", "CONFIG_PREEMPT_VOLUNTARY=y", Preemption{PreemptVoluntary, FromConfig}},
		"nothing":           {"", "", "preempt=fast", "", Preemption{}},
	} {
		if got := preemptionOf(c.debugfs, c.log, c.cmdline, c.config); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestPlatformOfATree(t *testing.T) {
	root := safefile.Root{Dir: t.TempDir()}
	if got := ReadPlatform(root); got != (Platform{}) {
		t.Errorf("an empty tree gives %+v", got)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, err := packer.Write([]byte("CONFIG_PREEMPT_LAZY=y\n")); err != nil || packer.Close() != nil {
		t.Fatal("cannot compress")
	}
	for path, content := range map[string]string{
		"/proc/sys/kernel/osrelease": "7.0.1\n", "/proc/config.gz": packed.String(),
		"/sys/devices/system/cpu/cpu0/topology/core_id": "0", "/sys/devices/system/cpu/cpu1/online": "0",
		"/sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never\n",
	} {
		if os.MkdirAll(filepath.Dir(root.Path(path)), 0o755) != nil ||
			os.WriteFile(root.Path(path), []byte(content), 0o644) != nil {
			t.Fatal("cannot write " + path)
		}
	}
	want := Platform{"7.0.1", 1, Preemption{PreemptLazy, FromConfig}, THP{Enabled: "madvise"}}
	if got := ReadPlatform(root); got != want || got.Major() != 7 {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzPreemption(f *testing.F) {
	f.Add("(lazy) full", "Dynamic Preempt: none\n", "preempt=full -- x", "CONFIG_PREEMPT=y")
	f.Fuzz(func(t *testing.T, debugfs, log, cmdline, config string) {
		got := preemptionOf(debugfs, log, cmdline, config)
		known := slices.Contains([]PreemptMode{PreemptNone, PreemptVoluntary, PreemptLazy, PreemptFull}, got.Mode)
		if known != (got.Source != "") {
			t.Errorf("got %v", got)
		}
	})
}
