//go:build vm && platforms

package guest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
	"github.com/pghuge/pghuge/test/packaging"
	"github.com/pghuge/pghuge/test/rig"
)

// startPlatform boots a guest without pghuge, and gives it a package of each version as /root/VERSION.FORMAT.
// `make test-platforms` runs the tests whose names begin with TestPlatform.
func startPlatform(t *testing.T, arch, format string, versions []string, options ...lab.Option) guest {
	t.Helper()
	built := t.TempDir()
	for _, version := range versions {
		dir := t.TempDir()
		rig.Must(t, packaging.Build(dir, "VERSION="+version, "ARCHES="+arch, "FORMATS="+format))
		found, _ := filepath.Glob(dir + "/*." + format)
		rig.Equal(t, "the number of packages", len(found), 1)
		rig.Must(t, os.Rename(found[0], filepath.Join(built, version+"."+format)))
	}
	g := bareVM(t, options...)
	g.CopyTree(built, "/root")
	// By the end of a boot the start hook has corrected the pool, which would hide what systemd-sysctl did.
	g.Write("/etc/systemd/system/systemd-sysctl.service.d/test.conf",
		"[Service]\nExecStartPost=/bin/cp /proc/sys/vm/nr_hugepages /run/pool-after-sysctl\n", 0o644)
	return g
}

// poolAfterSysctl is the pool of the default size, as systemd-sysctl left it in this boot.
func (g guest) poolAfterSysctl() int { return g.number("cat /run/pool-after-sysctl") }
