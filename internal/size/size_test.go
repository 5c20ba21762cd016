package size

import (
	"strings"
	"testing"
)

func TestUsualSpellingsAreReadExactly(t *testing.T) {
	for want, spellings := range map[Bytes][]string{
		0: {"0", "0MB", "0.0 GB"},
		2 * MB: {"2M", "2m", "2MB", "2mb", "2Mi", "2 MiB", "2\u00a0MB", "2048kB", "2048 KB", "2097152",
			"2097152 bytes", " 2MB\r\n"},
		1536 * MB: {"1.5GB", "1.50 G"},
		102:       {"0.1kB"},
		largest:   {"4096TB"},
	} {
		for _, text := range spellings {
			if got, err := Parse(text); got != want || err != nil {
				t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
			}
		}
	}
}

func TestDoubtfulSizesAreRefusedWithTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"not a size":         {"", "MB", "-1GB", "1,5GB", "1,024MB", "1 024MB", "1e3", "0x10", "2MBs", "2PB"},
		"fraction of a byte": {"1.5", "1.5B"},
		"check the unit":     {"4097TB", "99999999999999999999TB"},
	} {
		for _, text := range texts {
			if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("Parse(%q) = %d, %v; want %q", text, got, err, cause)
			}
		}
	}
}

func TestPageSizesArePowersOfTwo(t *testing.T) {
	for text, want := range map[string]Bytes{"64k": 64 * KB, "2MB": 2 * MB, "1 GiB": GB, "3MB": 0, "2048": 0,
		"0": 0, "huge": 0} {
		if got, err := ParsePageSize(text); Bytes(got) != want || (err != nil) != (want == 0) {
			t.Errorf("ParsePageSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestSizesAreSpelledRoundedAndExactly(t *testing.T) {
	for b, want := range map[Bytes]string{
		0: "0 B, 0B", 1025: "1 KiB, 1025B", 64 * KB: "64 KiB, 64kB", 149 * MB: "149 MiB, 149MB",
		4245 * MB: "4.1 GiB, 4245MB", -2 * GB: "-2.0 GiB, -2GB", TB: "1.0 TiB, 1TB",
	} {
		if got := b.String() + ", " + b.Exact(); got != want {
			t.Errorf("%d is spelled %q, want %q", b, got, want)
		}
	}
}

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"0", "2 MiB", "1.5GB", "2097153", "4096TB", "1\u212ab"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		b, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(b.Exact()); b < 0 || again != b || err != nil {
			t.Fatalf("%q is %d, but its exact spelling %s is %d, %v", text, b, b.Exact(), again, err)
		}
		const page = PageSize(2 * MB)
		if n := page.Cover(b); page.Times(n) < b || page.Times(n-1) >= b {
			t.Fatalf("%d pages are not the fewest that hold %d bytes", n, b)
		}
	})
}
