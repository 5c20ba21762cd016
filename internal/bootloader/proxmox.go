package bootloader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
)

// proxmoxPartitions lists the boot partitions that proxmox-boot-tool keeps alike.
const proxmoxPartitions = "/etc/kernel/proxmox-boot-uuids"

// Proxmox leaves those partitions unmounted. A mount in a private namespace
// is seen by nobody else and cannot outlive the process. The kernel refuses
// "ro" for a partition that someone has mounted for writing.
const printPartition = `{ mount -t vfat -o ro "$1" /mnt || mount -t vfat "$1" /mnt; } && cd /mnt &&
{ grep -asH '' grub/grub.cfg grub/grubenv loader/loader.conf loader/entries/*.conf || :; }`

func (c *Config) readProxmox(ctx context.Context, root safefile.Root, run command.Runner, partitions []string) error {
	c.Regenerate = [][]string{{"proxmox-boot-tool", "refresh"}}
	for _, uuid := range partitions {
		device := "/dev/disk/by-uuid/" + uuid
		if !root.Exists(device) {
			continue // a replaced disk, which proxmox-boot-tool skips too
		}
		result, err := run.Run(ctx, command.Spec{Args: []string{"unshare", "--mount", "sh", "-c", printPartition, "sh",
			device}})
		if err != nil {
			// Stdout stays out of the message: it holds command lines.
			return fmt.Errorf("cannot read the boot partition %s: %w", device,
				command.Result{Stderr: result.Stderr}.Explain(err))
		}
		files := parseListing(result.Stdout)
		if c.Loader == GRUB {
			c.addGrubMenu(device+":grub/grub.cfg", files["grub/grub.cfg"], files["grub/grubenv"])
			continue
		}
		var all []blsEntry
		for _, path := range slices.Sorted(maps.Keys(files)) {
			if strings.HasPrefix(path, "loader/entries/") {
				all = append(all, blsEntry{device + ":" + path, files[path]})
			}
		}
		c.addSystemdBootMenu(root, all, files["loader/loader.conf"], func(e blsEntry) bool {
			return strings.HasPrefix(e.id(), "proxmox-")
		})
	}
	if c.Loader == GRUB {
		return c.readGrubDefaults(root)
	}
	return c.addKernelCmdline(root, proxmoxFile)
}

// parseListing turns the output of grep -H back into files.
func parseListing(listing string) map[string]string {
	files := map[string]string{}
	for text := range strings.Lines(listing) {
		path, content, _ := strings.Cut(text, ":")
		files[path] += content
	}
	return files
}

// firstLine is all that proxmox-boot-tool reads of /etc/kernel/cmdline.
func firstLine(text string) []span {
	first, _, _ := strings.Cut(text, "\n")
	return whole(first)
}
