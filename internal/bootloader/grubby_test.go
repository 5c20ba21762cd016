package bootloader

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func entryPath(version string) string { return "/boot/loader/entries/abc-" + version + ".conf" }

func entryText(version, options string) string {
	return fmt.Sprintf("title Rocky Linux (%s)\nversion %[1]s\nlinux /vmlinuz-%[1]s\noptions %s\ngrub_users $grub_users\n", version, options)
}

func grubbyHost(t *testing.T, options string, trees ...files) *host {
	h := newHost(t, append([]files{startedByGrub, {
		"/usr/sbin/grubby":     "",
		"/boot/grub2/grub.cfg": "insmod blscfg\nblscfg\n",
		grubEnv:                "# GRUB Environment Block\nsaved_entry=abc-5.14.0-70\n####",
		grubDefaults:           "GRUB_CMDLINE_LINUX=\"quiet $extra\"\nGRUB_ENABLE_BLSCFG=true\n",
		"/etc/kernel/tries":    "",
		entryPath("5.14.0-70"): entryText("5.14.0-70", options),
		entryPath("5.14.0-9"):  entryText("5.14.0-9", options),
		entryPath("0-rescue"):  entryText("0-rescue", options),
	}}, trees...)...)
	h.tools["grubby"] = h.grubby
	h.tools[editEnv] = func(args []string) (string, error) {
		h.write(args[0], regexp.MustCompile(`(?m)^kernelopts=.*`).ReplaceAllLiteralString(h.text(args[0]), args[2]))
		return "", nil
	}
	return h
}

// grubby deletes every argument with a key that it is given, and appends, also after "--".
// As 8.40-51 does, it first replaces each variable with what grep finds for its name in the environment block.
func (h *host) grubby(args []string) (string, error) {
	flags := map[string]string{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		flags[name] = value
	}
	options := regexp.MustCompile(`(?m)^options.*`)
	for _, path := range h.root.Glob(blsEntries) {
		if !strings.Contains(h.text(path), strings.Replace(flags["--update-kernel"], "TITLE=", "title ", 1)+"\n") {
			continue
		}
		words := strings.Fields(grubVariable.ReplaceAllStringFunc(options.FindString(h.text(path)), func(use string) string {
			found := regexp.MustCompile(`(?m)^.*`+use[1:]+`.*`).FindAllString(h.text(grubEnv), -1)
			return cmp.Or(strings.ReplaceAll(strings.Join(found, " "), use[1:]+"=", ""), use)
		}))
		for given := range strings.FieldsSeq(flags["--remove-args"] + " " + flags["--args"]) {
			key, _, _ := strings.Cut(given, "=")
			words = slices.DeleteFunc(words, func(w string) bool { return strings.HasPrefix(w+"=", key+"=") })
		}
		h.write(path, options.ReplaceAllLiteralString(h.text(path),
			strings.Join(append(words, strings.Fields(flags["--args"])...), " ")))
	}
	return "", nil
}

func TestGrubbyKeepsOrderAndRestoresEveryByte(t *testing.T) {
	for _, c := range []struct {
		name, options, want string
		runs                int
	}{
		{"a plain line", "root=/dev/vda ro $tuned_params ", "root=/dev/vda ro hugepagesz=2M hugepages=9", 2},
		{"another size", "root=/dev/vda hugepagesz=1G hugepages=4",
			"root=/dev/vda hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=9", 2},
		{"our size", "root=/dev/vda hugepagesz=2M hugepages=4", "root=/dev/vda hugepagesz=2M hugepages=9", 2},
		{"a pair that grubby would move", "hugepagesz=1G hugepages=4 ro",
			"hugepagesz=1G hugepages=4 ro hugepagesz=2M hugepages=9", 0},
		{"arguments for init", "ro -- x", "ro hugepagesz=2M hugepages=9 -- x", 0},
		{"text that sed would mangle", `ro a="b  &"`, `ro a="b  &" hugepagesz=2M hugepages=9`, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := grubbyHost(t, c.options, files{kernelCmdline: "root=/dev/vda ro \n"})
			before := h.snapshot()
			h.apply(Counts{small: 9})
			h.boots(c.want)
			h.equal(fmt.Sprint(len(h.ran)), fmt.Sprint(c.runs))
			h.equal(h.text(entryPath("0-rescue")), before[entryPath("0-rescue")])
			h.equal(h.text(kernelCmdline), "root=/dev/vda ro hugepagesz=2M hugepages=9 \n")
			h.contains(h.text(grubDefaults), `"quiet $extra hugepagesz=2M hugepages=9"`)
			h.rollBackTo(before)
		})
	}
}

func TestGrubbyCoversAKernelInstalledLater(t *testing.T) {
	const original = "root=/dev/vda hugepagesz=1G hugepages=2"
	h := grubbyHost(t, original, files{"/proc/cmdline": "BOOT_IMAGE=/vmlinuz " + original})
	want := h.snapshot()
	h.apply(Counts{large: 4, small: 9})
	for _, version := range []string{"5.14.0-100", "0-rescue-new"} {
		h.write(entryPath(version), entryText(version, h.root.Text(kernelCmdline)))
		want[entryPath(version)] = entryText(version, original)
	}
	h.boots("root=/dev/vda hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=9")
	h.rollBackTo(want)
}

func TestGrubbyGivesEachEntryItsOwnPairBack(t *testing.T) {
	h := grubbyHost(t, "ro", files{entryPath("5.14.0-9"): entryText("5.14.0-9", "ro hugepagesz=1G hugepages=4")})
	before := h.snapshot()
	h.apply(Counts{large: 4})
	h.apply(Counts{large: 6})
	h.boots("ro hugepagesz=1G hugepages=6")
	h.rollBackTo(before)
}

func TestGrubbyEditsKernelopts(t *testing.T) {
	h := grubbyHost(t, "$kernelopts $tuned_params",
		files{grubEnv: "# GRUB Environment Block\nkernelopts=root=/dev/vda ro \ntuned_params=skew_tick=1\nboot_success=0\n###"})
	before := h.snapshot()
	h.apply(Counts{large: 4})
	h.boots("root=/dev/vda ro hugepagesz=1G hugepages=4 skew_tick=1")
	h.equal(h.text(entryPath("5.14.0-9")), before[entryPath("5.14.0-9")])
	h.rollBackTo(before)
}

func TestGrubbyRefusesASizeThatTunedSets(t *testing.T) {
	h := grubbyHost(t, "ro $tuned_params", files{grubEnv: "tuned_params=hugepagesz=1G hugepages=2\n"})
	h.fails(h.try(Counts{large: 4}), "tuned_params in /boot/grub2/grubenv also sets a count for 1GB pages")
	h.apply(Counts{small: 9})
	h.boots("ro hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=9")
}

func TestGrubbyDefaultsToTheSavedOrNewestEntry(t *testing.T) {
	for saved, want := range map[string]string{"": "new", "abc-5.14.0-9": "old", "1": "old",
		"Rocky Linux (5.14.0-9)": "old"} {
		h := grubbyHost(t, "old", files{grubEnv: "saved_entry=" + saved + "\n",
			entryPath("5.14.0-70"): entryText("5.14.0-70", "new")})
		h.equal(h.read().Cmdline, want)
	}
}

func TestGrubbyNeverCutsAnEntryOffFromItsVariables(t *testing.T) {
	for _, block := range []string{"tuned_params=skew_tick=1\n", "tuned_params=\nold_tuned_params=nosmt\n"} {
		h := grubbyHost(t, "ro $tuned_params", files{grubEnv: block})
		before := h.snapshot()
		h.apply(Counts{large: 4})
		h.contains(h.text(entryPath("5.14.0-70")), "\noptions ro $tuned_params hugepagesz=1G hugepages=4\n")
		h.rollBackTo(before)
	}
}

func TestTunedsArgumentsAreFoundInGrubCfg(t *testing.T) {
	const params = "set tuned_params=\"hugepagesz=1G hugepages=2\"\n"
	h := grubbyHost(t, "ro $tuned_params", files{"/boot/grub2/grub.cfg": params + "blscfg\n"})
	h.boots("ro hugepagesz=1G hugepages=2")
	h.fails(h.try(Counts{large: 4}), "tuned_params in grub.cfg also sets a count for 1GB pages")

	h = newHost(t, startedByGrub, files{"/usr/sbin/update-grub": "", "/boot/grub/grub.cfg": params +
		"menuentry 'Debian' {\n\tlinux /vmlinuz ro $tuned_params\n}\n"})
	h.boots("ro hugepagesz=1G hugepages=2")
	h.fails(h.try(Counts{large: 4}), "tuned_params in /boot/grub/grub.cfg also sets a count for 1GB pages")
}
