package kernel

import (
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
)

// UsesDracut reports whether dracut builds the initramfs. On Debian it may be installed beside initramfs-tools.
func UsesDracut(root safefile.Root) bool {
	return root.Exists("/usr/bin/dracut") && !root.Exists("/usr/sbin/mkinitramfs")
}

// leftInInitramfs lists the lines that we have commented out in files that are newer than every initramfs.
// Unpacking one to be sure would take seconds, at every check.
func leftInInitramfs(root safefile.Root, files []string) (left []Assignment) {
	if !UsesDracut(root) {
		return nil
	}
	built := lastInitramfs(root)
	if built.IsZero() {
		return nil
	}
	disabled := func(content string) []Assignment {
		lines := strings.Split(content, "\n")
		return slices.DeleteFunc(ParseAssignments(strings.ReplaceAll(content, DisabledMark, ""), ""),
			func(a Assignment) bool { return !strings.HasPrefix(lines[a.Line-1], DisabledMark) })
	}
	for _, a := range readSysctl(root, files, disabled) {
		seen := slices.ContainsFunc(left, func(b Assignment) bool { return b.Path == a.Path && b.Line == a.Line })
		if info, err := root.Stat(a.Path); err == nil && !seen && info.ModTime().After(built) {
			a.Stage = Initramfs
			left = append(left, a)
		}
	}
	return left
}

// lastInitramfs is when the newest image for a normal boot was built, or zero if none is found.
func lastInitramfs(root safefile.Root) (built time.Time) {
	for _, pattern := range []string{"/boot/initr*", "/boot/*/*/initrd", "/boot/efi/*/*/initrd", "/efi/*/*/initrd"} {
		for _, image := range root.Glob(pattern) {
			special := strings.Contains(image, "rescue") || strings.Contains(image, "kdump")
			if info, err := root.Stat(image); err == nil && !special && info.ModTime().After(built) {
				built = info.ModTime()
			}
		}
	}
	return built
}
