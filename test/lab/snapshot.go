package lab

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

const memoryFile = "memory"

// warmUp fills the guest's page cache with what most tests run, and proves that the boot is sound.
const warmUp = `
systemctl is-system-running || { systemctl --failed >&2; exit 1; }
runuser -u postgres -- psql -Atc checkpoint
sync`

// snapshot is the directory of a booted guest's disk and memory.
type snapshot string

func (s snapshot) path(file string) string {
	return filepath.Join(string(s), file)
}

// ensureSnapshot returns the snapshot of img on the default hardware, and takes it if there is none.
func ensureSnapshot(img image, logf logFunc) (snapshot, error) {
	// Saved memory fits only the machine and the QEMU that it came from.
	version, err := exec.Command(qemuBinary, "-version").Output()
	if err != nil {
		return "", fmt.Errorf("cannot ask QEMU for its version: %w", err)
	}
	dir := img.path(cacheKey("snapshot", append(defaultHardware().args(), string(version), warmUp)...))
	err = buildOnce(dir, func(partial string) error {
		defer func(began time.Time) { logf("the snapshot took %s", since(began)) }(time.Now())
		return takeSnapshot(img, partial)
	})
	if err != nil {
		return "", fmt.Errorf("cannot take the lab's snapshot: %w", err)
	}
	return snapshot(dir), nil
}

func takeSnapshot(img image, dir string) (err error) {
	g, err := newGuest(img, dir, img.path(diskFile))
	if err != nil {
		return err
	}
	defer g.finish(&err)

	if err := g.boot(defaultHardware()); err != nil {
		return err
	}
	if _, err := g.shell.output(bash(warmUp), nil); err != nil {
		return fmt.Errorf("the guest did not boot cleanly: %w", err)
	}
	g.hangUp()
	// Let sshd see the hang-up, or every restored guest would have a dead login.
	time.Sleep(time.Second)
	return g.qemu.monitor.saveMemory(memoryFile)
}
