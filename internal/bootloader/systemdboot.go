package bootloader

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
)

func (c *Config) readSystemdBoot(root safefile.Root) error {
	if command.Find(root, "kernel-install") == "" {
		return errors.New("systemd-boot started this kernel, but kernel-install is not installed")
	}
	all, err := readBLS(root, "/efi/loader/entries/*.conf", blsEntries, "/boot/efi/loader/entries/*.conf")
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return errors.New("no entry of systemd-boot can be read in /efi, /boot or /boot/efi: its partition is not mounted, or is open to root only")
	}
	commands := installCommands(root)
	generated := func(e blsEntry) bool { return commands[e.id()] != nil }
	for _, e := range all {
		args := commands[e.id()]
		if args != nil && !slices.ContainsFunc(c.Regenerate, func(a []string) bool { return slices.Equal(a, args) }) {
			c.Regenerate = append(c.Regenerate, args)
		}
	}
	conf := cmp.Or(root.Text("/efi/loader/loader.conf"), root.Text("/boot/efi/loader/loader.conf"),
		root.Text("/boot/loader/loader.conf"))
	c.addSystemdBootMenu(root, all, conf, generated)
	return c.addKernelCmdline(root, cmdlineFile)
}

var osName = regexp.MustCompile(`(?m)^(?:IMAGE_)?ID=["']?([\w.-]+)`)

// installCommands has, by id, the command that writes the entry of each installed kernel.
func installCommands(root safefile.Root) map[string][]string {
	tokens := []string{root.Text("/etc/kernel/entry-token")}
	if tokens[0] == "" {
		tokens = []string{root.Text("/etc/machine-id")}
		for _, m := range osName.FindAllStringSubmatch(root.Text("/etc/os-release"), -1) {
			tokens = append(tokens, m[1])
		}
	}
	commands := map[string][]string{}
	for _, image := range slices.Concat(root.Glob("/usr/lib/modules/*/vmlinuz"), root.Glob("/boot/vmlinuz-*")) {
		version, inBoot := strings.CutPrefix(image, "/boot/vmlinuz-")
		if !inBoot {
			version = filepath.Base(filepath.Dir(image))
		}
		args := []string{"kernel-install", "add", version, image}
		// As in Debian's own hook. Without it, a plug-in may build another initramfs.
		if initrd := "/boot/initrd.img-" + version; root.Exists(initrd) {
			args = append(args, initrd)
		}
		for _, token := range tokens {
			commands[token+"-"+version] = args
		}
	}
	return commands
}

func (c *Config) addSystemdBootMenu(
	root safefile.Root, all []blsEntry, loaderConf string, generated func(blsEntry) bool,
) {
	sortNewestFirst(all)
	// Entries with a sort key come first, in its order.
	key := func(e blsEntry) string { return cmp.Or(blsValue(e.text, "sort-key"), "\xff") }
	slices.SortStableFunc(all, func(a, b blsEntry) int { return strings.Compare(key(a), key(b)) })
	for _, e := range all {
		if generated(e) {
			c.Entries = append(c.Entries, entry{e.path, e.cmdline()})
		}
	}
	if len(all) == 0 {
		return
	}
	pattern := cmp.Or(loaderVariable(root, "LoaderEntryDefault"), blsValue(loaderConf, "default"))
	if pattern == "@saved" {
		pattern = loaderVariable(root, "LoaderEntryLastBooted")
	}
	chosen := all[max(0, slices.IndexFunc(all, func(e blsEntry) bool {
		matches, _ := filepath.Match(strings.TrimSuffix(strings.ToLower(pattern), ".conf"), strings.ToLower(e.id()))
		return matches
	}))]
	c.Cmdline = chosen.cmdline()
	if !generated(chosen) {
		c.Blocked = fmt.Sprintf("systemd-boot boots %s by default, which is not generated from %s",
			chosen.path, kernelCmdline)
	}
}

func (c *Config) addKernelCmdline(root safefile.Root, kind syntax) error {
	s, err := c.readKernelCmdline(root, kind)
	if hasKey(splitLine(c.Cmdline), "root") && !hasKey(s.words(), "root") {
		return cmp.Or(err, fmt.Errorf("the boot entries have a root= argument that %s lacks, so regenerated ones might not boot", kernelCmdline))
	}
	c.Sources = append(c.Sources, s)
	return err
}
