package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Several times what a busy host needs: these only turn a hang into a failure.
const (
	bootTimeout    = 5 * time.Minute
	commandTimeout = 10 * time.Minute
)

// sshdReady is the console line that recipe/configure.sh arranges.
const sshdReady = "lab: sshd is listening"

// guest is the life cycle of a machine, for tests and for the image build.
type guest struct {
	image image
	dir   string

	// Nil while the power is off.
	qemu  *qemu
	shell *shell

	consoleSeen int // where the current boot's sshdReady line ends
}

// newGuest makes a machine in dir whose disk starts as a private copy of baseDisk.
func newGuest(img image, dir, baseDisk string) (*guest, error) {
	if err := recreateDir(dir); err != nil {
		return nil, err
	}
	return &guest{image: img, dir: dir}, createOverlay(dir, baseDisk, "qcow2")
}

// boot powers the machine on and waits until systemd has finished starting up.
func (g *guest) boot(hw hardware, qemuArgs ...string) (err error) {
	if hw.platform != nil {
		qemuArgs = append(qemuArgs, hw.platform.bootArgs(g.image)...)
	}
	if g.qemu, err = startQEMU(g.dir, hw, qemuArgs...); err != nil {
		return err
	}
	g.consoleSeen = 0
	return g.awaitBoot()
}

func (g *guest) awaitBoot() error {
	g.hangUp()
	err := poll("sshd", bootTimeout, func() (bool, error) {
		unseen := g.console()[g.consoleSeen:]
		if strings.Contains(unseen, "Kernel panic") {
			return false, errors.New("the guest's kernel panicked")
		}
		at := strings.Index(unseen, sshdReady)
		if at < 0 {
			return false, g.qemu.checkAlive()
		}
		g.consoleSeen += at + len(sshdReady)
		return true, nil
	})
	if err != nil {
		return err
	}
	if g.shell, err = dialShell(g.image, g.qemu.sshPort); err != nil {
		return err
	}
	return g.shell.awaitSystemd()
}

// resume powers the machine on with its memory from a snapshot.
func (g *guest) resume(memory string) (err error) {
	if g.qemu, err = startQEMU(g.dir, defaultHardware(), "-incoming", "defer"); err != nil {
		return err
	}
	if err := g.qemu.monitor.restoreMemory(memory); err != nil {
		return g.qemu.abort(err)
	}
	if g.shell, err = dialShell(g.image, g.qemu.sshPort); err != nil {
		return err
	}
	// The guest's clock stood still in the snapshot.
	now := float64(time.Now().UnixMilli()) / 1000
	_, err = g.shell.output(fmt.Sprintf("date --set @%.3f", now), nil)
	return err
}

// shutDown lets systemd stop the machine.
func (g *guest) shutDown() error {
	if err := g.shell.beginShutdown("poweroff.target"); err != nil {
		return err
	}
	g.hangUp()
	if err := g.qemu.awaitExit(); err != nil {
		return fmt.Errorf("cannot shut the guest down: %w", err)
	}
	g.cutPower()
	return nil
}

func (g *guest) cutPower() {
	if g.qemu != nil {
		g.qemu.stop()
		g.qemu = nil
	}
	g.hangUp()
}

// finish cuts the power, and adds the console to *err if that is set. It is for defer.
func (g *guest) finish(err *error) {
	g.cutPower()
	if *err != nil {
		*err = fmt.Errorf("%w\nserial console:\n%s", *err, g.consoleTail())
	}
}

func (g *guest) hangUp() {
	if g.shell != nil {
		g.shell.close()
		g.shell = nil
	}
}

// console returns the serial port's output since the last power-on.
func (g *guest) console() string {
	log, _ := os.ReadFile(filepath.Join(g.dir, consoleFile)) // absent before the first one
	return string(log)
}

// consoleTail defuses escapes, as the firmware's would clear the reader's terminal.
func (g *guest) consoleTail() string {
	return strings.NewReplacer("\x1b", "^[", "\r", "").Replace(tail(g.console()))
}

func poll(what string, timeout time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up waiting for %s after %s", what, timeout)
}
