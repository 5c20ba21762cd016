package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// VM is one test's private guest.
type VM struct {
	*Machine
	guest    *guest
	hardware hardware
}

// Start returns a running guest, which is destroyed when the test ends. With the default
// hardware it comes from a snapshot; with any other it boots.
//
// Start waits while two other guests run on this machine, so a test must not start a second.
func Start(t testing.TB, opts ...Option) *VM {
	t.Helper()
	vm := &VM{hardware: defaultHardware().with(opts)}
	vm.Machine = &Machine{t: t, shell: vm.shell}
	vm.must(checkHost(qemuBinary, "qemu-img", "sfdisk", "mke2fs"))
	if _, err := os.Stat(ovmfCode); err != nil {
		t.Fatalf("the lab needs UEFI firmware: run scripts/setup-vm.sh: %v", err)
	}
	cache, err := cacheDir()
	vm.must(err)

	// Taken before the build, whose own guests then count too.
	slot, number, err := acquireSlot()
	vm.must(err)
	t.Cleanup(slot.release)

	ensure := ensureImage
	if vm.hardware.platform != nil {
		ensure = vm.hardware.platform.ensureImage
	}
	img, err := ensure(cache, t.Logf)
	vm.must(err)

	// Named after the slot, so that its next holder clears what a killed test left.
	dir := filepath.Join(cache, fmt.Sprintf("guest-%d", number))
	if !vm.hardware.isDefault() {
		vm.create(img, dir, img.path(diskFile))
		vm.Boot()
		return vm
	}

	snap, err := ensureSnapshot(img, t.Logf)
	vm.must(err)
	began := time.Now()
	vm.create(img, dir, snap.path(diskFile))
	vm.must(vm.guest.resume(snap.path(memoryFile)))
	t.Logf("guest restored in %s", since(began))
	return vm
}

func (vm *VM) create(img image, dir, baseDisk string) {
	vm.t.Helper()
	g, err := newGuest(img, dir, baseDisk)
	vm.must(err)
	vm.guest = g
	vm.t.Cleanup(func() {
		g.cutPower()
		if vm.t.Failed() {
			vm.t.Logf("serial console:\n%s", g.consoleTail())
		}
		vm.must(os.RemoveAll(dir))
	})
}

// Reboot shuts the guest down cleanly and then does what Boot does.
func (vm *VM) Reboot(opts ...Option) {
	vm.t.Helper()
	vm.shell()
	began := time.Now()
	vm.must(vm.guest.shutDown())
	vm.t.Logf("guest shut down in %s", since(began))
	vm.Boot(opts...)
}

// PowerCut stops the guest at once. Whatever it had not written to its disk is lost.
func (vm *VM) PowerCut() {
	vm.t.Helper()
	vm.guest.cutPower()
	vm.t.Log("power cut")
}

// Boot starts a guest that is off, through its boot loader, and waits until systemd has
// finished starting up. Units may have failed.
func (vm *VM) Boot(opts ...Option) {
	vm.t.Helper()
	if vm.guest.qemu != nil {
		vm.t.Fatal("cannot boot a guest that is running: use Reboot")
	}
	began := time.Now()
	vm.hardware = vm.hardware.with(opts)
	vm.must(vm.guest.boot(vm.hardware))
	vm.t.Logf("guest booted in %s", since(began))
}

// AwaitReboot reconnects after a reboot that something else asked for, such as Ansible.
func (vm *VM) AwaitReboot() {
	vm.t.Helper()
	vm.shell()
	vm.must(vm.guest.awaitBoot())
}

// Endpoint is where an ssh client on the host can log in as root.
type Endpoint struct {
	Host    string
	Port    int
	KeyPath string
}

// SSH returns the guest's endpoint. The port changes with each Boot and Reboot.
func (vm *VM) SSH() Endpoint {
	vm.t.Helper()
	vm.shell()
	return Endpoint{Host: "127.0.0.1", Port: vm.guest.qemu.sshPort, KeyPath: vm.guest.image.path(clientKeyFile)}
}

// shell fails the test if the guest is off.
func (vm *VM) shell() *shell {
	vm.t.Helper()
	if vm.guest.shell == nil {
		vm.t.Fatal("the guest is off: call Boot first")
	}
	return vm.guest.shell
}
