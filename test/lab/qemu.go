package lab

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Files in a guest's directory.
const (
	diskFile     = "disk.qcow2"
	consoleFile  = "console.log"
	uefiVarsFile = "uefi-vars.fd"
	seedDir      = "seed"
)

const (
	qemuBinary = "qemu-system-x86_64"
	ovmfCode   = "/usr/share/OVMF/OVMF_CODE_4M.fd"
	ovmfVars   = "/usr/share/OVMF/OVMF_VARS_4M.fd"
)

// qemu is one run of the emulator, from power-on to power-off.
type qemu struct {
	*process
	monitor *monitor
	stderr  bytes.Buffer // read only after the exit
	sshPort int
}

func startQEMU(dir string, hw hardware, extraArgs ...string) (*qemu, error) {
	if err := hw.validate(); err != nil {
		return nil, err
	}
	if err := errors.Join(writeSeed(dir, hw), writeUEFIVars(dir, hw)); err != nil {
		return nil, err
	}
	mon, socket, err := newMonitor()
	if err != nil {
		return nil, err
	}
	q := &qemu{monitor: mon}

	emulator := qemuBinary
	args := append(hw.args(), "-chardev", "socket,id=qmp,fd=3", "-mon", "chardev=qmp,mode=control")
	if hw.platform != nil {
		emulator, args = hw.platform.emulator, hw.platform.adapt(args)
	}
	cmd := exec.Command(emulator, append(args, extraArgs...)...)
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles = dir, &q.stderr, []*os.File{socket}
	q.process, err = startProcess(cmd)
	_ = socket.Close() // or the monitor would not notice QEMU's exit
	if err != nil {
		mon.close()
		return nil, err
	}

	if err = mon.call("qmp_capabilities", nil, nil); err == nil {
		q.sshPort, err = mon.sshPort()
	}
	if err != nil {
		return nil, q.abort(err)
	}
	return q, nil
}

func writeSeed(dir string, hw hardware) error {
	seed := filepath.Join(dir, seedDir)
	if err := recreateDir(seed); err != nil {
		return err
	}
	for name, content := range hw.seed {
		if err := os.WriteFile(filepath.Join(seed, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// writeUEFIVars makes the firmware's variable store once, so that it lasts across boots.
func writeUEFIVars(dir string, hw hardware) error {
	path := filepath.Join(dir, uefiVarsFile)
	if _, err := os.Stat(path); !hw.uefi || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	blank, err := os.ReadFile(ovmfVars)
	if err != nil {
		return err
	}
	return os.WriteFile(path, blank, 0o600)
}

// checkAlive returns an error if QEMU has exited.
func (q *qemu) checkAlive() error {
	select {
	case <-q.exited:
		return fmt.Errorf("QEMU has exited (%s)", q.cmd.ProcessState)
	default:
		return nil
	}
}

func (q *qemu) awaitExit() error {
	select {
	case <-q.exited:
		return q.err
	case <-time.After(bootTimeout):
		return fmt.Errorf("the guest is still running after %s", bootTimeout)
	}
}

func (q *qemu) stop() {
	q.kill()
	q.monitor.close()
}

// abort stops QEMU and adds what it printed to err.
func (q *qemu) abort(err error) error {
	q.stop()
	return fmt.Errorf("%w\n%s", err, &q.stderr)
}
