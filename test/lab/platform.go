package lab

import (
	"embed"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed platforms/*.sh recipe/configure.sh
var platformRecipes embed.FS

// setUpDone is the console line with which platforms/arm64-guest.sh ends.
const setUpDone = "lab: the guest is set up"

// A platform is a guest other than the default one. It has a lean image of its own, and always boots.
type platform struct {
	// name begins the names of its scripts in platforms/.
	name     string
	emulator string
	// replaced holds the values that differ from the default guest's QEMU arguments.
	replaced map[string]string
	// bootArgs are the QEMU arguments that start the system on an image.
	bootArgs func(img image) []string
	// setUpCmdline is for an image that must be finished from the inside: it boots once with these kernel arguments.
	setUpCmdline string
}

var arm64 = platform{
	name:         "arm64",
	emulator:     "qemu-system-aarch64",
	replaced:     map[string]string{"-machine": "virt", "-cpu": "neoverse-n1"},
	bootArgs:     func(image) []string { return []string{"-bios", "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd"} },
	setUpCmdline: "console=ttyAMA0 quiet mitigations=off norandmaps panic=-1 lab_init=/lab/setup.sh",
}

var selinux = platform{
	name:     "selinux",
	emulator: qemuBinary,
	bootArgs: func(img image) []string {
		return img.kernelArgs(directCmdline + " nokaslr init_on_alloc=0 tsc=reliable nowatchdog lsm=selinux")
	},
}

// ARM64 is for Start alone. The guest is arm64, and GRUB starts it under UEFI. Its disk has two kernels: see
// [VM.UseBasePages].
func ARM64() Option {
	return func(h *hardware) { h.platform = &arm64 }
}

// SELinux is for Start alone. The guest enforces Debian's SELinux policy, and has rpm and no boot loader.
func SELinux() Option {
	return func(h *hardware) { h.platform = &selinux }
}

// adapt turns the default guest's QEMU arguments into the platform's.
func (p *platform) adapt(args []string) []string {
	for flag, value := range p.replaced {
		args[slices.Index(args, flag)+1] = value
	}
	return args
}

// ensureImage returns the image of the platform's current recipe, and builds it if the cache has none.
func (p *platform) ensureImage(cache string, logf logFunc) (image, error) {
	for _, need := range []string{p.emulator, "cpio", "mcopy", "mkfs.vfat", "xz"} {
		if _, err := exec.LookPath(need); err != nil {
			return "", fmt.Errorf("the %s guest needs %s: run scripts/setup-vm.sh platforms", p.name, need)
		}
	}
	scripts, err := readScripts(platformRecipes, "recipe/configure.sh", "platforms/common*", "platforms/"+p.name+"*")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, cacheKey(p.name, fmt.Sprint(scripts)))
	err = buildOnce(dir, func(partial string) error {
		logf("building %s, which takes a few minutes", dir)
		img := image(partial)
		if err := runScripts(img, scripts, logf, p.name+".sh"); err != nil {
			return err
		}
		if err := createOverlay(partial, "disk.raw", "raw"); err != nil || p.setUpCmdline == "" {
			return err
		}
		defer func(began time.Time) { logf("the first boot took %s", since(began)) }(time.Now())
		return p.setUp(img)
	})
	if err != nil {
		return "", fmt.Errorf("cannot build the %s image: %w", p.name, err)
	}
	return image(dir), nil
}

// setUp boots the image into its set-up script, which powers the guest off.
func (p *platform) setUp(img image) (err error) {
	g := &guest{image: img, dir: string(img)}
	defer g.finish(&err)

	hw := defaultHardware()
	hw.platform = p
	if g.qemu, err = startQEMU(g.dir, hw, append(img.kernelArgs(p.setUpCmdline), "-no-reboot")...); err != nil {
		return err
	}
	if err := g.qemu.awaitExit(); err != nil {
		return err
	}
	if !strings.Contains(g.console(), setUpDone) {
		return errors.New("the set-up script failed")
	}
	return nil
}
