package bootloader

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
)

func systemdBootHost(t *testing.T, trees ...files) *host {
	h := newHost(t, append([]files{efiVariable("LoaderInfo", "systemd-boot 257.8"), {
		"/proc/cmdline":                    `initrd=\abc\6.12\initrd root=/dev/vda ro` + "\n",
		"/etc/machine-id":                  "abc\n",
		"/etc/kernel/install.conf":         "",
		"/usr/bin/kernel-install":          "",
		"/boot/vmlinuz-6.9":                "",
		"/boot/vmlinuz-6.12":               "",
		"/boot/initrd.img-6.12":            "",
		"/boot/efi/loader/entries/z.conf":  "title Another Linux\nversion 7.0\noptions root=/dev/vdb\n",
		"/boot/efi/loader/loader.conf":     "#default z\n",
		"/usr/lib/modules/6.9/modules.dep": "",
	}}, trees...)...)
	install := func(args []string) (string, error) {
		var words []string
		for text := range strings.Lines(cmp.Or(h.text(kernelCmdline), h.text("/usr/lib/kernel/cmdline"),
			h.text("/proc/cmdline"))) {
			for _, w := range strings.Fields(text) {
				if text[0] != '#' && !strings.HasPrefix(w, "initrd=") {
					words = append(words, w)
				}
			}
		}
		h.write("/boot/efi/loader/entries/abc-"+args[1]+".conf",
			fmt.Sprintf("version    %s\nsort-key   debian\noptions    %s\n", args[1], strings.Join(words, " ")))
		return "", nil
	}
	h.tools["kernel-install"] = install
	for _, version := range []string{"6.9", "6.12"} {
		_, _ = install([]string{"add", version})
	}
	return h
}

func TestSystemdBootRegeneratesEveryKernel(t *testing.T) {
	h := systemdBootHost(t, files{kernelCmdline: "# hugepages=1 \xff\nroot=/dev/vda  hugepagesz=1G hugepages=2\nro -- x"})
	before := h.snapshot()
	h.apply(Counts{large: 4, small: 9})
	h.equal(h.text(kernelCmdline),
		"# hugepages=1 \xff\nroot=/dev/vda  hugepagesz=1G hugepages=4\nro hugepagesz=2M hugepages=9 -- x")
	h.equal(strings.Join(h.ran, "; "),
		"kernel-install add 6.12 /boot/vmlinuz-6.12 /boot/initrd.img-6.12; kernel-install add 6.9 /boot/vmlinuz-6.9")
	h.apply(Counts{small: 9})
	h.boots("root=/dev/vda hugepagesz=1G hugepages=2 ro hugepagesz=2M hugepages=9 -- x")
	h.rollBackTo(before)
}

func TestSystemdBootWithoutACmdlineFile(t *testing.T) {
	const ours = "root=/dev/vda ro hugepagesz=1G hugepages=4"
	t.Run("removes the file again", func(t *testing.T) {
		h := systemdBootHost(t)
		before := h.snapshot()
		h.apply(Counts{large: 4})
		h.boots(ours)
		h.rollBackTo(before)
	})
	t.Run("starts from the vendor's file", func(t *testing.T) {
		h := systemdBootHost(t, files{"/usr/lib/kernel/cmdline": "root=/dev/vda vendor\n", "/proc/cmdline": ours})
		before := h.snapshot()
		h.apply(Counts{large: 4})
		h.boots("root=/dev/vda vendor hugepagesz=1G hugepages=4")
		h.rollBackTo(before)
	})
	t.Run("keeps the original line while the running kernel has our pair", func(t *testing.T) {
		h := systemdBootHost(t)
		h.apply(Counts{large: 4})
		h.write("/proc/cmdline", ours)
		h.apply(Counts{large: 4})
		h.apply(nil)
		h.boots("root=/dev/vda ro")
		h.equal(h.text(kernelCmdline), "root=/dev/vda ro\n")
	})
}

func TestRollbackKeepsOthersEdits(t *testing.T) {
	for name, c := range map[string]struct{ old, edited, want string }{
		"a new argument":   {"ro\n", "ro new\n", "root=/dev/vda hugepagesz=1G hugepages=2 ro new\n"},
		"a comment":        {"root", "# note\nroot", "# note\nroot=/dev/vda hugepagesz=1G hugepages=2 ro\n"},
		"another count":    {"=4", "=8", "root=/dev/vda hugepagesz=1G hugepages=8 ro\n"},
		"a second pair":    {"ro\n", "ro hugepagesz=1G hugepages=8\n", "root=/dev/vda ro hugepagesz=1G hugepages=8\n"},
		"our pair deleted": {" hugepagesz=1G hugepages=4", "", "root=/dev/vda ro\n"},
		"a pair of another": {"ro\n", "ro hugepagesz=2M hugepages=4\n",
			"root=/dev/vda hugepagesz=1G hugepages=2 ro hugepagesz=2M hugepages=4\n"},
	} {
		t.Run(name, func(t *testing.T) {
			h := systemdBootHost(t, files{kernelCmdline: "root=/dev/vda hugepagesz=1G hugepages=2 ro\n"})
			h.apply(Counts{large: 4})
			h.substitute(kernelCmdline, c.old, c.edited)
			h.apply(nil)
			h.equal(h.text(kernelCmdline), c.want)
			h.boots(strings.TrimSpace(strings.TrimPrefix(c.want, "# note")))
		})
	}
}

func TestSystemdBootRefusesWhatWouldNotWork(t *testing.T) {
	for want, tree := range map[string]files{
		"z.conf by default":   {"/boot/efi/loader/loader.conf": "default z*\n"},
		"z.conf by default, ": efiVariable("LoaderEntryDefault", "Z.conf"),
		"might not boot":      {kernelCmdline: "quiet\n"},
		"an open quote":       {kernelCmdline: "root=/dev/vda a=\"b\n"},
	} {
		h := systemdBootHost(t)
		for path, text := range tree {
			h.write(path, text)
		}
		before := h.snapshot()
		h.fails(h.try(Counts{large: 4}), want)
		h.unchangedSince(before)
	}
}

// proxmoxHost keeps its two boot partitions in /esp.
func proxmoxHost(t *testing.T, loader files) *host {
	h := newHost(t, loader, files{
		proxmoxPartitions: "AAAA-0001\nAAAA-0002\nDEAD-0000\n", "/dev/disk/by-uuid/AAAA-0001": "",
		"/dev/disk/by-uuid/AAAA-0002": "",
		"/usr/sbin/update-grub":       "", grubDefaults: "", kernelCmdline: "root=/dev/vda ro\nunread\n",
	})
	refresh := func([]string) (string, error) {
		for _, esp := range []string{"/esp/AAAA-0001", "/esp/AAAA-0002"} {
			first, _, _ := strings.Cut(h.text(kernelCmdline), "\n")
			h.write(esp+"/loader/entries/proxmox-6.8-pve.conf", "version  6.8-pve\noptions  "+first+"\n")
			h.must(h.generateGrub(esp + "/grub/grub.cfg"))
		}
		return "", nil
	}
	h.tools["proxmox-boot-tool"] = refresh
	h.tools["unshare"] = func(args []string) (listing string, err error) {
		esp := strings.Replace(args[len(args)-1], "/dev/disk/by-uuid", "/esp", 1) + "/"
		for _, path := range []string{"grub/grub.cfg", "loader/entries/proxmox-6.8-pve.conf"} {
			for text := range strings.Lines(h.text(esp + path)) {
				listing += path + ":" + text
			}
		}
		return listing, nil
	}
	_, _ = refresh(nil)
	return h
}

func TestProxmoxRefreshesEveryPartition(t *testing.T) {
	for loader, tree := range map[Loader]files{GRUB: startedByGrub,
		SystemdBoot: efiVariable("LoaderInfo", "systemd-boot 252")} {
		h := proxmoxHost(t, tree)
		before := h.snapshot()
		h.equal(h.plan(Counts{large: 4}).Target(), string(loader))
		h.apply(Counts{large: 4})
		h.equal(strings.Join(h.ran, "; "), "proxmox-boot-tool refresh")
		h.boots("root=/dev/vda ro hugepagesz=1G hugepages=4")
		h.rollBackTo(before)
	}
}

func TestProxmoxFailsIfAPartitionIsSkipped(t *testing.T) {
	h := proxmoxHost(t, efiVariable("LoaderInfo", "systemd-boot 252"))
	refresh := h.tools["proxmox-boot-tool"]
	h.tools["proxmox-boot-tool"] = func(args []string) (string, error) {
		const path = "/esp/AAAA-0002/loader/entries/proxmox-6.8-pve.conf"
		defer h.write(path, h.text(path))
		return refresh(args)
	}
	h.fails(h.try(Counts{large: 4}), "AAAA-0002")
	h.tools["unshare"] = func([]string) (string, error) { return "", os.ErrPermission }
	h.contains(h.read().Why, "cannot read the boot partition")
}
