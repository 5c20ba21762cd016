// Package bootloader reserves huge pages on the kernel command line, through
// the boot loader that the host starts with, and takes them off it again.
package bootloader

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Loader is a way of configuring the kernel command line.
type Loader string

// On Proxmox, GRUB and SystemdBoot both go through proxmox-boot-tool.
const (
	GRUB        Loader = "grub"         // Debian and Ubuntu
	Grubby      Loader = "grubby"       // the RHEL family: GRUB with BLS entries
	SystemdBoot Loader = "systemd-boot" // with /etc/kernel/cmdline
	Unknown     Loader = "unknown"
)

// Config is the active loader's configuration at one moment. It is plain data, so that it can be saved; the fields
// after Cmdline are for Plan alone.
type Config struct {
	Loader Loader `json:"Loader"`
	// Why says what makes the loader Unknown.
	Why string `json:"Why"`
	// Cmdline belongs to the entry that boots by default; "" if that is not known.
	Cmdline string `json:"Cmdline"`

	ArchDefault size.PageSize `json:"ArchDefault"`
	Proxmox     bool          `json:"Proxmox"`
	Sources     []source      `json:"Sources"`
	Entries     []entry       `json:"Entries"` // the normal ones: not recovery, and not another system's
	Fixed       []entry       `json:"Fixed"`   // parts of entries that another tool owns
	Regenerate  [][]string    `json:"Regenerate"`
	// Blocked says why arguments cannot be added. Ours can still be removed.
	Blocked string `json:"Blocked"`

	DropIn    []byte   `json:"DropIn"`
	DropInDir dirState `json:"DropInDir"`
	// OthersArguments is a rough reading of GRUB's other shell files.
	OthersArguments string `json:"OthersArguments"`
}

// entry is a command line as the loader would pass it.
type entry struct {
	Name    string `json:"Name"`
	Cmdline string `json:"Cmdline"`
}

func (c Config) line(cmdline string) line { return line{cmdline, plainLine, c.ArchDefault} }

// Read finds the loader that started this boot, and reads its sources and its
// entries. It changes nothing. What it cannot read or understand is Unknown.
func Read(ctx context.Context, root safefile.Root, run command.Runner, archDefault size.PageSize) Config {
	c := Config{ArchDefault: archDefault}
	if err := c.read(ctx, root, run); err != nil {
		return Config{Loader: Unknown, Why: err.Error(), ArchDefault: archDefault}
	}
	return c
}

func (c *Config) read(ctx context.Context, root safefile.Root, run command.Runner) (err error) {
	if c.Loader, err = activeLoader(root); err != nil {
		return err
	}
	// Our drop-in is read under any loader, so that a rollback finds it after a change of loader.
	if c.DropIn, err = readIfPresent(root, dropInPath); err != nil {
		return err
	}
	listed, err := readIfPresent(root, proxmoxPartitions)
	if err != nil {
		return err
	}
	partitions := strings.Fields(string(listed))
	c.Proxmox = len(partitions) > 0
	switch {
	case c.Proxmox:
		err = c.readProxmox(ctx, root, run, partitions)
	case c.Loader == GRUB:
		err = c.readGrub(root)
	case c.Loader == Grubby:
		err = c.readGrubby(root)
	default:
		err = c.readSystemdBoot(root)
	}
	if err == nil && len(c.Entries) == 0 {
		return fmt.Errorf("%s has no generated entry for this system", c.Loader)
	}
	return err
}

// activeLoader goes by what the loader left in this boot, since the files of several may be installed.
func activeLoader(root safefile.Root) (Loader, error) {
	info := loaderVariable(root, "LoaderInfo")
	running := splitLine(root.Text("/proc/cmdline"))
	// GRUB names itself only under UEFI and from 2.12. SYSLINUX sets BOOT_IMAGE too, but adds initrd=.
	looksLikeGrub := hasKey(running, "BOOT_IMAGE") && !hasKey(running, "initrd")
	grub := strings.HasPrefix(info, "GRUB") || info == "" && looksLikeGrub
	switch {
	case root.Exists("/run/ostree-booted"):
		return Unknown, errors.New("OSTree owns the boot entries (see `rpm-ostree kargs`)")
	case loaderVariable(root, "StubInfo") != "" && (!grub || !hasKey(running, "BOOT_IMAGE")):
		return Unknown, errors.New("the host boots a unified kernel image, which has its command line built in and may be signed")
	case strings.HasPrefix(info, "systemd-boot"):
		return SystemdBoot, nil
	case !grub && info != "":
		return Unknown, fmt.Errorf("the boot loader is %q, which pghuge cannot configure", info)
	case !grub:
		return Unknown, errors.New("neither GRUB nor systemd-boot started this kernel")
	case command.Find(root, "grubby") != "" && len(root.Glob(blsEntries)) > 0:
		return Grubby, nil
	case command.Find(root, "update-grub") != "":
		return GRUB, nil
	}
	return Unknown, errors.New("GRUB started this kernel, but the host has neither update-grub nor grubby with BLS entries")
}

// loaderVariable reads an EFI variable of systemd's Boot Loader Interface.
func loaderVariable(root safefile.Root, name string) string {
	data, _ := root.ReadFile("/sys/firmware/efi/efivars/" + name + "-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f")
	return decodeVariable(data)
}

// decodeVariable skips four bytes of attributes, and reads UTF-16LE up to a zero.
func decodeVariable(data []byte) string {
	var units []uint16
	for i := 4; i+1 < len(data) && data[i]|data[i+1] != 0; i += 2 {
		units = append(units, uint16(data[i])|uint16(data[i+1])<<8)
	}
	return string(utf16.Decode(units))
}
