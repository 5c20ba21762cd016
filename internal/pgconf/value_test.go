package pgconf

import (
	"slices"
	"testing"
)

func TestParseMemory(t *testing.T) {
	for _, tc := range []struct {
		value      string
		unit, want int64
	}{
		{"0", 1024, 0}, {"0B", 1024, 0}, {"2048", 1024, 2048}, {"2MB", 1024, 2048}, {"16GB", 1024, 16 << 20},
		{"1536B", 1024, 2}, {"2560B", 1024, 2}, {".5GB", 8192, 65536}, {"1e1\tMB\n", 8192, 1280},
		{"010.0MB", 8192, 1280}, {"0x1.8MB", 8192, 192}, {"-1", 8192, -1}, {"15TB", 8192, 15 << 27},
	} {
		if got, err := ParseMemory(tc.value, tc.unit); err != nil || got != tc.want {
			t.Errorf("ParseMemory(%q, %d) = %d, %v; want %d", tc.value, tc.unit, got, err, tc.want)
		}
	}
	for _, value := range []string{"", "MB", ".", "16TB", "1e308TB", "1e999", "1 M B", "1MB 1", "1s", "1e", "nan",
		"inf", "+.5GB", "0x"} {
		if got, err := ParseMemory(value, 8192); err == nil {
			t.Errorf("ParseMemory(%q) = %d, want an error", value, got)
		}
	}
	if _, err := ParseMemory("1MB", 0); err == nil {
		t.Error("a unit of 0 bytes was accepted")
	}
}

func TestParseInt(t *testing.T) {
	for value, want := range map[string]int64{
		"5432": 5432, " +5 ": 5, "0600": 384, "0x1e": 30, "2.5": 2, "3.5": 4, "1e3": 1000,
		"-2147483648": -1 << 31, "99999999999999999999e-19": 10,
	} {
		if got, err := ParseInt(value); err != nil || got != want {
			t.Errorf("ParseInt(%q) = %d, %v; want %d", value, got, err, want)
		}
	}
	for _, value := range []string{"", "1kB", "08", "1_000", "0o7", "2147483648", "99999999999999999999"} {
		if got, err := ParseInt(value); err == nil {
			t.Errorf("ParseInt(%q) = %d, want an error", value, got)
		}
	}
}

func TestParseBool(t *testing.T) {
	for value, want := range map[string]bool{"ON": true, "t": true, "Ye": true, "1": true, "of": false, "FAL": false,
		"n": false, "0": false} {
		if got, err := ParseBool(value); err != nil || got != want {
			t.Errorf("ParseBool(%q) = %t, %v; want %t", value, got, err, want)
		}
	}
	for _, value := range []string{"", "o", " on", "01", "2", "try", "truer"} {
		if _, err := ParseBool(value); err == nil {
			t.Errorf("ParseBool(%q) succeeded", value)
		}
	}
}

func TestSplitList(t *testing.T) {
	for value, want := range map[string][]string{
		"*":                     {"*"},
		" /run/pg , /My Dir ":   {"/run/pg", "/My Dir"},
		`"/a,b" , " c","d""e"`:  {"/a,b", " c", `d"e`},
		`"",a"b`:                {"", `a"b`},
		"localhost,\n192.0.2.1": {"localhost", "192.0.2.1"},
	} {
		if got := SplitList(value); !slices.Equal(got, want) {
			t.Errorf("SplitList(%q) = %q, want %q", value, got, want)
		}
	}
	for _, value := range []string{"", " ", ",", "a,", "a,,b", `"a`, `"a""`, `"a"b`} {
		if got := SplitList(value); got != nil {
			t.Errorf("SplitList(%q) = %q, want nil", value, got)
		}
	}
}

func TestTypedValuesAreReadAsTheServerReadsThem(t *testing.T) {
	for _, tc := range []struct {
		line    string
		boolean bool
		integer int64
		enum    string
	}{
		{"other = 0", true, -1, "fallback"},
		{"a = ''", true, -1, "fallback"},
		{"A = MMAP", true, -1, "mmap"},
		{"a = 'Yes'", true, -1, "on"},
		{"a = 1\na = 0", false, 0, "off"},
		{"a = F", false, -1, "f"},
		{"a = 0x10", true, 16, "0x10"},
		{"a = 1kB", true, -1, "1kb"},
	} {
		c, err := loadText(tc.line)
		boolean, integer, enum := c.Bool("a", true), c.Int("a", -1), c.Enum("a", "fallback")
		if err != nil || boolean != tc.boolean || integer != tc.integer || enum != tc.enum {
			t.Errorf("%q gives %t, %d, %q, %v", tc.line, boolean, integer, enum, err)
		}
	}
}
