package bootloader

import (
	"flag"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/pghuge/pghuge/internal/size"
)

// TestMain fixes the seed. -rapid.seed=0 draws a new one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const medium = 16 * small

func drawLine(t *rapid.T) string {
	pieces := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{
		"ro", "quiet", `a="b  hugepages=1"`, "--", "hugepages=7", "default_hugepagesz=1G",
		"hugepagesz=1G hugepages=2", "hugepagesz=1g  hugepages=4", "hugepagesz=2048K hugepages=0:1,1:2",
		"hugepagesz=32M x hugepages=3",
	}), 0, 6, rapid.ID).Draw(t, "pieces")
	text := strings.Join(pieces, rapid.SampledFrom([]string{" ", "  ", "\t"}).Draw(t, "blank"))
	for _, p := range poolsOf(splitLine(text), small) {
		if len(p.counts) > 1 && p.counts[len(p.counts)-1].text == "hugepages=7" {
			t.Skip("a stray count that the kernel ignores has no sure owner")
		}
	}
	return text
}

func drawCounts(t *rapid.T) Counts {
	counts := Counts{}
	for pageSize, n := range rapid.MapOfN(rapid.SampledFrom([]size.PageSize{small, medium, large}),
		rapid.IntRange(1, 4), 1, 3).Draw(t, "ours") {
		counts[pageSize] = size.Pages(n)
	}
	return counts
}

// checkRewrite requires one pair for each of our sizes, and the rest as it was, apart from the sizes touched.
func checkRewrite(t *rapid.T, before, after line, ours Counts, touched []size.PageSize) {
	want := Reserved(join(before.words()), small)
	maps.Copy(want, ours)
	if !reservesAll(after, ours) || !maps.Equal(Reserved(join(after.words()), small), want) ||
		before.without(touched)[0] != after.without(touched)[0] {
		t.Fatalf("%q with %v became %q", before.Text, ours, after.Text)
	}
}

func TestAnySeriesOfPlansKeepsOthersArgumentsAndUndoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := drawLine(t) + rapid.SampledFrom([]string{"", "\n", " \n# note\n"}).Draw(t, "end")
		first := line{text, cmdlineFile, small}
		now, origin := first, Origin{}
		step := func(ours Counts) (changed bool) {
			c := Config{Loader: SystemdBoot, ArchDefault: small, Sources: []source{{Path: kernelCmdline, line: now}}}
			change, next, err := c.Plan(ours, origin)
			if err != nil {
				t.Fatal(err)
			}
			if origin = next; change != nil {
				now = now.with(string(change.Edits[0].After))
			}
			return change != nil
		}
		for range rapid.IntRange(1, 4).Draw(t, "plans") {
			ours := drawCounts(t)
			step(ours)
			checkRewrite(t, first, now, ours, origin.sizes())
			if step(ours) {
				t.Fatalf("a second plan changed the line to %q", now.Text)
			}
		}
		if step(nil); now.Text != first.Text {
			t.Fatalf("%q came back as %q", first.Text, now.Text)
		}
	})
}

func TestTheDropInKeepsOthersArguments(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, ours := line{drawLine(t), plainLine, small}, drawCounts(t)
		cut := 0
		if words := before.words(); len(words) > 0 {
			cut = rapid.SampledFrom(words).Draw(t, "cut").end
		}
		script := Config{Loader: GRUB, ArchDefault: small}.editDropIn(ours).After
		sh := exec.Command("sh", "-ec", string(script)+`printf %s "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"`)
		sh.Env = append(os.Environ(),
			"GRUB_CMDLINE_LINUX="+before.Text[:cut], "GRUB_CMDLINE_LINUX_DEFAULT="+before.Text[cut:])
		out, err := sh.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		checkRewrite(t, before, before.with(string(out)), ours, slices.Collect(maps.Keys(ours)))
	})
}
