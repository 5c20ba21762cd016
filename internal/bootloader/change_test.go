package bootloader

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"testing"
)

var hosts = map[string]func(*testing.T) *host{
	"grub":   func(t *testing.T) *host { return grubHost(t) },
	"grubby": func(t *testing.T) *host { return grubbyHost(t, "root=/dev/vda ro ") },
	"systemd-boot": func(t *testing.T) *host {
		return systemdBootHost(t, files{kernelCmdline: "root=/dev/vda ro\n"})
	},
	"systemd-boot with no file": func(t *testing.T) *host { return systemdBootHost(t) },
	"proxmox": func(t *testing.T) *host {
		return proxmoxHost(t, efiVariable("LoaderInfo", "systemd-boot 252"))
	},
}

func TestAKilledRunIsCompletedInEitherDirection(t *testing.T) {
	for name, build := range hosts {
		for run, c := range map[string]struct{ from, to Counts }{
			"apply": {nil, Counts{large: 4}}, "change of size": {Counts{small: 9}, Counts{large: 4}},
			"rollback": {Counts{large: 4}, nil},
		} {
			t.Run(name+"/"+run, func(t *testing.T) {
				for step := 1; ; step++ {
					for _, next := range []Counts{c.to, c.from} {
						h := build(t)
						before := h.snapshot()
						h.apply(c.from)
						h.failAt = step
						if err := h.try(c.to); err == nil {
							return
						} else if !errors.Is(err, errKilled) {
							t.Fatal(err)
						}
						h.apply(next)
						for _, e := range h.read().Entries {
							h.equal(Arguments(Reserved(e.Cmdline, small)), Arguments(next))
						}
						h.rollBackTo(before)
					}
				}
			})
		}
	}
}

func TestAChangeCanRunTwice(t *testing.T) {
	for _, build := range hosts {
		h := build(t)
		change := h.plan(Counts{large: 4})
		h.must(change.Run(t.Context(), h.root, h))
		after := h.snapshot()
		h.must(change.Run(t.Context(), h.root, h))
		h.unchangedSince(after)
	}
}

func TestPlanningChangesNothingAndRepeats(t *testing.T) {
	for _, build := range hosts {
		h := build(t)
		h.apply(Counts{small: 9})
		before := h.snapshot()
		state := func() string {
			data, err := json.Marshal([]any{h.origin, h.plan(Counts{small: 7, large: 4})})
			h.must(err)
			return string(data)
		}
		h.equal(state(), state())
		h.unchangedSince(before)
	}
}

func TestAStaleChangeWritesNothing(t *testing.T) {
	h := grubbyHost(t, "ro")
	change := h.plan(Counts{large: 4})
	h.substitute(entryPath("5.14.0-9"), "options ro", "options rw")
	before := h.snapshot()
	h.fails(change.Run(t.Context(), h.root, h), "abc-5.14.0-9.conf has changed since the plan")
	h.unchangedSince(before)
}

func TestAFailedToolIsExplained(t *testing.T) {
	h := grubHost(t)
	h.tools["update-grub"] = func([]string) (string, error) {
		return "No space left on device", errors.New("exit status 1")
	}
	h.fails(h.try(Counts{large: 4}), "No space left on device. Make `update-grub` work")
}

func TestSummaryAndDiffShowOnlyHugePageArguments(t *testing.T) {
	h := systemdBootHost(t, files{kernelCmdline: "# note\nroot=/dev/vda password=hugepages=1 hugepages=5 key=secret\n"})
	change := h.plan(Counts{large: 4})
	h.equal(change.Summary(), "edit /etc/kernel/cmdline, run kernel-install add 6.12, run kernel-install add 6.9")
	h.equal(change.Diff(), "@@ -2 +2 @@ /etc/kernel/cmdline\n-... hugepages=5 ...\n+... hugepages=5 ... hugepagesz=1G hugepages=4\n")

	h = grubHost(t, files{grubDefaults: `GRUB_CMDLINE_LINUX="key=secret hugepagesz=1G hugepages=2"`})
	change = h.plan(Counts{large: 4})
	h.equal(change.Summary(), "create /etc/default/grub.d/zz-pghuge.cfg, run update-grub")
	h.equal(change.Diff(), "@@ -0,0 +3 @@ /etc/default/grub.d/zz-pghuge.cfg\n+hugepagesz=1G hugepages=4\n"+
		"@@ -1 +1 @@ the default boot entry\n-... hugepagesz=1G hugepages=2\n+... hugepagesz=1G hugepages=4\n")
}

func TestAnOriginFromTheFirstReleaseStillUndoes(t *testing.T) {
	h := systemdBootHost(t, files{kernelCmdline: "root=/dev/vda hugepagesz=2M hugepages=9\n"})
	h.must(json.Unmarshal([]byte(`{"sizes": {"2097152": {"written": ["9"], "found": "5"}},
		"files": {"/etc/kernel/cmdline": {"content": "aHVnZXBhZ2VzPTUgcm9vdD0vZGV2L3ZkYQo=", "counts": {"2097152": "5"}}}}`), &h.origin))
	h.apply(nil)
	h.boots("hugepages=5 root=/dev/vda")
}

func TestTheActiveLoaderIsChosenAmongSeveral(t *testing.T) {
	both := func(trees ...files) *host {
		h := systemdBootHost(t, files{kernelCmdline: "root=/dev/vda\n"}, grubHost(t).regularFiles())
		h.must(os.RemoveAll(h.root.Path("/sys")))
		for _, tree := range trees {
			for path, text := range tree {
				h.write(path, text)
			}
		}
		return h
	}
	direct := files{"/proc/cmdline": "root=/dev/vda"}
	for _, c := range []struct {
		h    *host
		want Loader
		why  string
	}{
		{both(), GRUB, ""},
		{both(efiVariable("LoaderInfo", "GRUB 2.12")), GRUB, ""},
		{both(efiVariable("LoaderInfo", "systemd-boot 257")), SystemdBoot, ""},
		{both(efiVariable("LoaderInfo", "systemd-boot 257"), efiVariable("StubInfo", "systemd-stub 257")), Unknown,
			"unified kernel image"},
		{both(efiVariable("LoaderInfo", "Limine 9")), Unknown, "Limine"},
		{both(direct), Unknown, "neither GRUB nor systemd-boot"},
		{both(files{"/proc/cmdline": "BOOT_IMAGE=/vmlinuz initrd=/initrd"}), Unknown, "neither GRUB nor systemd-boot"},
		{both(files{"/run/ostree-booted": ""}), Unknown, "OSTree"},
		{both(files{grubCfg: ""}), Unknown, "no generated entry"},
		{grubbyHost(t, "ro", files{"/boot/grub2/grub.cfg": ""}), Unknown, "GRUB_ENABLE_BLSCFG"},
	} {
		config := c.h.read()
		c.h.equal(string(config.Loader), string(c.want))
		c.h.contains(config.Why, c.why)
		if c.want == Unknown {
			c.h.fails(c.h.try(Counts{large: 4}),
				"by hand, in place of any for the same page size: hugepagesz=1G hugepages=4")
			c.h.apply(nil)
		}
	}
}

func (h *host) regularFiles() files {
	tree := h.snapshot()
	maps.DeleteFunc(tree, func(path, _ string) bool {
		info, err := h.root.Stat(path)
		return err != nil || info.IsDir()
	})
	return tree
}

func TestRollbackUnderAnUnknownLoaderNamesTheArguments(t *testing.T) {
	h := grubHost(t)
	h.apply(Counts{large: 4})
	h.write("/proc/cmdline", "root=/dev/vda")
	h.fails(h.try(nil), "remove them by hand: hugepagesz=1G hugepages=4")
}
