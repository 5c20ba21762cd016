package pgconf

import "testing"

func TestANumberIsReadInItsSettingsUnitAndSpelledAsShowDoes(t *testing.T) {
	for _, test := range []struct{ value, unit, shown string }{
		{"1024MB", "8kB", "1GB"}, {"2048", "8kB", "16MB"}, {"0.3GB", "MB", "307MB"}, {"-1", "kB", "-1"}, {"0x10", "", "16"},
		{"600 s", "ms", "10min"}, {"1.5min", "s", "90s"}, {"0", "ms", "0"}, {"2d", "min", "2d"},
		{"1s", "kB", ""}, {"1MB", "", ""}, {"many", "", ""},
	} {
		shown := ""
		if number, err := ParseNumber(test.value, test.unit); err == nil {
			shown = FormatNumber(number, test.unit)
		}
		if shown != test.shown {
			t.Errorf("%q in units of %q is %q, want %q", test.value, test.unit, shown, test.shown)
		}
	}
}
