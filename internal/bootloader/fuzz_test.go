package bootloader

import (
	"maps"
	"strings"
	"testing"
)

func FuzzReserved(f *testing.F) {
	for cmdline := range kernelRules {
		f.Add(cmdline)
	}
	f.Fuzz(func(t *testing.T, cmdline string) {
		counts := Reserved(cmdline, small)
		if again := Reserved(Arguments(counts), small); !maps.Equal(again, counts) {
			t.Fatalf("%v reads back as %v", counts, again)
		}
		if shown := redact(cmdline + " key=secret"); strings.Contains(shown, "secret") {
			t.Fatalf("shown as %q", shown)
		}
	})
}

// FuzzSource edits each kind of file that holds a line, and undoes the edit.
func FuzzSource(f *testing.F) {
	formats := []syntax{cmdlineFile, proxmoxFile, entryFile, defaultsFile}
	for format := range formats {
		f.Add(uint8(format), "hugepages=2 default_hugepagesz=1G -- x\n# note\n")
		f.Add(uint8(format), entryText("6.1", "ro hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=1"))
		f.Add(uint8(format), "GRUB_CMDLINE_LINUX_DEFAULT='a'\nGRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX hugepagesz=1G\"\n")
	}
	f.Fuzz(func(t *testing.T, format uint8, text string) {
		s := source{Path: "file", line: line{text, formats[int(format)%len(formats)], small}}
		config := func() Config { return Config{Loader: SystemdBoot, ArchDefault: small, Sources: []source{s}} }
		change, origin, err := config().Plan(Counts{large: 4}, Origin{})
		if err != nil || change == nil {
			return
		}
		_ = change.Diff()
		s.Text = string(change.Edits[0].After)
		edited := s.Text
		if change, _, err = config().Plan(nil, origin); err != nil {
			t.Fatal(err)
		} else if change != nil {
			s.Text = string(change.Edits[0].After)
		}
		if s.Text != text {
			t.Fatalf("%q became %q and came back as %q", text, edited, s.Text)
		}
	})
}

func FuzzGrubMenu(f *testing.F) {
	f.Add(strings.ReplaceAll(mkconfig, `\$`, "$"), "# GRUB Environment Block\nsaved_entry=1>0\na=b\\\nc\n###")
	f.Fuzz(func(_ *testing.T, script, env string) {
		new(Config).addGrubMenu("grub.cfg", script, env)
	})
}

// FuzzEntries covers what reads BLS entries, Proxmox's listing of them and EFI variables.
func FuzzEntries(f *testing.F) {
	f.Add("a+3-1.conf:title a\na+3-1.conf:options ro $kernelopts ${b}\nb.conf:version 6.1\nb.conf:options a hugepages=1\n")
	f.Fuzz(func(_ *testing.T, listing string) {
		var all []blsEntry
		for path, text := range parseListing(listing) {
			all = append(all, blsEntry{path, text})
		}
		sortNewestFirst(all)
		c := Config{Loader: Grubby, ArchDefault: small}
		for _, e := range all {
			_ = c.addGrubbyEntry(e, all, parseGrubEnv(listing))
		}
		_, _, _ = c.Plan(Counts{large: 4}, Origin{})
		decodeVariable([]byte(listing))
	})
}
