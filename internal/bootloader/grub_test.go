package bootloader

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

const grubCfg = "/boot/grub/grub.cfg"

// mkconfig sources the files as grub-mkconfig does, and prints entries of the same shape.
const mkconfig = `set -e
. "$1/etc/default/grub"
for x in "$1"/etc/default/grub.d/*.cfg; do if [ -e "$x" ]; then . "$x"; fi; done
cat <<EOF
### BEGIN /etc/grub.d/00_header ###
if [ "\${next_entry}" ] ; then
   set default="\${next_entry}"
else
   set default="${GRUB_DEFAULT:-0}"
fi
function load_video {
  insmod all_video
}
### BEGIN /etc/grub.d/10_linux ###
menuentry 'Debian' --class os \$menuentry_id_option 'gnulinux-simple-x' {
	linux	/vmlinuz-6.12 root=/dev/vda ro $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT
}
submenu 'Advanced' \$menuentry_id_option 'gnulinux-advanced-x' {
	menuentry 'Debian, 6.1' \$menuentry_id_option 'gnulinux-6.1-advanced-x' {
		linux	/vmlinuz-6.1 root=/dev/vda ro $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT
	}
	menuentry 'Debian, 6.1 (Wiederherstellung)' \$menuentry_id_option 'gnulinux-6.1-recovery-x' {
		linux	/vmlinuz-6.1 root=/dev/vda ro single $GRUB_CMDLINE_LINUX
	}
}
### BEGIN /etc/grub.d/30_os-prober ###
menuentry 'Another Linux' {
	linux /vmlinuz root=/dev/vdb
}
EOF`

func (h *host) generateGrub(path string) error {
	out, err := exec.Command("sh", "-c", mkconfig, "sh", h.root.Dir).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	h.write(path, string(out))
	return nil
}

var startedByGrub = files{"/proc/cmdline": "BOOT_IMAGE=/vmlinuz-6.12 root=/dev/vda ro\n"}

func grubHost(t *testing.T, trees ...files) *host {
	h := newHost(t, append([]files{startedByGrub,
		{"/usr/sbin/update-grub": "", grubDefaults: "GRUB_CMDLINE_LINUX_DEFAULT=\"quiet\"\n"}}, trees...)...)
	h.tools["update-grub"] = func([]string) (string, error) { return "", h.generateGrub(grubCfg) }
	h.must(h.generateGrub(grubCfg))
	return h
}

func TestGrubExtendsWhatAVendorFileOverwrites(t *testing.T) {
	h := grubHost(t, files{dropInDir + "/50-cloudimg.cfg": `GRUB_CMDLINE_LINUX_DEFAULT='console=ttyS0 dyndbg="file a.c hugepages=1"'`})
	before := h.snapshot()
	h.apply(Counts{large: 4})
	h.boots(`root=/dev/vda ro console=ttyS0 "dyndbg=file a.c hugepages=1" hugepagesz=1G hugepages=4`)
	h.contains(h.text(grubCfg), "ro single \n")
	h.rollBackTo(before)
}

func TestGrubKeepsPairsWholeAndGivesTheirsBack(t *testing.T) {
	for _, c := range []struct {
		name, common, normal string
		ours                 Counts
		want                 string
	}{
		{"nothing there", "", "", Counts{large: 4, small: 9}, "hugepagesz=2M hugepages=9 hugepagesz=1G hugepages=4"},
		{"another size", "", "hugepagesz=1G hugepages=4 quiet", Counts{small: 9},
			"hugepagesz=1G hugepages=4 quiet hugepagesz=2M hugepages=9"},
		{"our size", "", "hugepagesz=1G hugepages=2 quiet", Counts{large: 4}, "quiet hugepagesz=1G hugepages=4"},
		{"our size in the other variable", "a hugepagesz=1048576k hugepages=0:1,1:1", "b", Counts{large: 4},
			"a b hugepagesz=1G hugepages=4"},
		{"a pair across the variables", "hugepagesz=1G", "hugepages=2 hugepagesz=2M hugepages=3", Counts{large: 4},
			"hugepagesz=2M hugepages=3 hugepagesz=1G hugepages=4"},
		{"a bare count of our size", "hugepages=5", "", Counts{small: 9}, "hugepagesz=2M hugepages=9"},
		{"a bare count of another size", "", "hugepages=5", Counts{large: 4}, "hugepages=5 hugepagesz=1G hugepages=4"},
		{"our size is the default", "hugepages=2", "default_hugepagesz=1G", Counts{large: 4},
			"default_hugepagesz=1G hugepagesz=1G hugepages=4"},
		{"arguments for init", "", "a -- hugepages=1", Counts{small: 9}, "a hugepagesz=2M hugepages=9 -- hugepages=1"},
		{"arguments for init in the other variable", "-- a", "b", Counts{small: 9}, "hugepagesz=2M hugepages=9 -- a b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := grubHost(t, files{grubDefaults: fmt.Sprintf("GRUB_CMDLINE_LINUX=%q\nGRUB_CMDLINE_LINUX_DEFAULT=%q\n",
				c.common, c.normal)})
			before := h.snapshot()
			h.apply(c.ours)
			h.boots("root=/dev/vda ro " + c.want)
			h.rollBackTo(before)
		})
	}
}

func TestGrubRefusesALaterFileThatOverwrites(t *testing.T) {
	h := grubHost(t)
	h.apply(Counts{large: 4})
	h.write(dropInDir+"/zzz.cfg",
		"# GRUB_CMDLINE_LINUX_DEFAULT=old\nGRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT a\"\n")
	h.apply(Counts{large: 5})
	h.write(dropInDir+"/zzz.cfg", "GRUB_CMDLINE_LINUX_DEFAULT='a'")
	h.fails(h.try(Counts{large: 5}), "zzz.cfg is read after")
	h.apply(nil)
	h.boots("root=/dev/vda ro a")
}

func TestGrubFailsIfTheEntriesComeOutWrong(t *testing.T) {
	h := grubHost(t, files{dropInDir + "/zzz.cfg": `GRUB_CMDLINE_LINUX="token=secret hugepagesz=1G hugepages=1"`})
	before := h.snapshot()
	h.fails(h.try(Counts{large: 4}), `has "... hugepagesz=1G hugepages=1 ... hugepagesz=1G hugepages=4"`)
	h.rollBackTo(before)
}

func TestGrubFollowsLaterEditsOfOtherFiles(t *testing.T) {
	h := grubHost(t)
	h.apply(Counts{large: 4})
	h.write(grubDefaults, `GRUB_CMDLINE_LINUX_DEFAULT="hugepagesz=1G hugepages=4 new"`)
	h.must(h.generateGrub(grubCfg))
	h.boots("root=/dev/vda ro new hugepagesz=1G hugepages=4")
	h.apply(nil)
	h.boots("root=/dev/vda ro hugepagesz=1G hugepages=4 new")
}

func TestGrubLeavesTheSamePairAddedByHand(t *testing.T) {
	h := grubHost(t, files{grubDefaults: `GRUB_CMDLINE_LINUX="hugepagesz=1G hugepages=4"`})
	before := h.snapshot()
	h.apply(Counts{large: 4})
	h.rollBackTo(before)
	h.equal(strings.Join(h.ran, "; "), "")
}

func TestGrubFindsTheDefaultEntry(t *testing.T) {
	for chosen, want := range map[string]string{
		"0": "quiet", "gone": "quiet", "1>0": "quiet", "Advanced>1": "single", "Another Linux": "vdb", "2": "vdb",
		"gnulinux-advanced-x>gnulinux-6.1-recovery-x": "single", "${saved_entry}": "vdb",
	} {
		h := grubHost(t, files{dropInDir + "/a.cfg": "GRUB_DEFAULT='" + chosen + "'",
			"/boot/grub/grubenv": "# GRUB Environment Block\nsaved_entry=2\n###"})
		h.contains(h.read().Cmdline, want)
		if want != "quiet" {
			h.fails(h.try(Counts{large: 4}), "by default")
		}
	}
}

func TestAnUnreadableFileMakesTheLoaderUnknown(t *testing.T) {
	// The first says which entry boots, and the second whether update-grub is the right tool at all.
	for _, path := range []string{"/boot/grub/grubenv", proxmoxPartitions} {
		h := grubHost(t, files{path + "/a-directory-is-in-its-place": ""})
		config := h.read()
		h.equal(string(config.Loader), string(Unknown))
		h.contains(config.Why, path)
	}
}
