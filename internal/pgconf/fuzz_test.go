package pgconf

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func FuzzLoad(f *testing.F) {
	for _, row := range corpus(f) {
		f.Add(row.File, "")
	}
	f.Add("include_dir d\ninclude_if_exists 'x'", "include '../postgresql.conf'")
	f.Fuzz(func(t *testing.T, main, included string) {
		c, err := Load(tree{mainPath: main, "/pg/d/x.conf": included}, mainPath, autoPath)
		if err != nil {
			return
		}
		for _, s := range c.Settings {
			text := strings.Split(string(c.Files[s.File]), "\n")[s.Line-1]
			if a, err := parseLine(text); err != nil || a.String() != text || a.name() != s.Name {
				t.Fatalf("%+v does not come from %q", s, text)
			}
		}
	})
}

func FuzzSetAndRevert(f *testing.F) {
	for _, row := range corpus(f) {
		f.Add(row.File, row.Setting, row.Value, "#"+row.File)
	}
	f.Add("#a = 1 # c\r\n", "a", "2", "a '2'#d")
	f.Fuzz(func(t *testing.T, content, name, value, unrelated string) {
		if _, _, err := Set([]byte(content), name, value); err != nil {
			return
		}
		edited, e := mustSet(t, content, name, value)
		checkOneChange(t, content, edited, name, value)
		checkRevert(t, edited, e, content, true)

		once, ok := Revert([]byte(unrelated), e)
		if !ok && string(once) != unrelated {
			t.Fatalf("a refused Revert turned %q into %q", unrelated, once)
		}
		checkRevert(t, unrelated, e, string(once), ok)
	})
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"on", "try", "0x1.8p3", " 1.5e3 kB ", "-010", "15TB"} {
		f.Add(seed, int64(8192))
	}
	f.Fuzz(func(t *testing.T, value string, unit int64) {
		if mode, err := ParseMode(value); err == nil && mode != Try {
			if b, err := ParseBool(value); err != nil || b != (mode == On) {
				t.Fatalf("%q is the mode %s but the boolean %t, %v", value, mode, b, err)
			}
		}
		size, sizeErr := ParseMemory(value, unit)
		if again, err := ParseInt(strconv.FormatInt(size, 10)); err != nil || again != size {
			t.Fatalf("%q is %d, which reads back as %d, %v", value, size, again, err)
		}
		if n, err := ParseInt(value); err == nil && unit > 0 && (sizeErr != nil || size != n) {
			t.Fatalf("%q is the integer %d but the size %d, %v", value, n, size, sizeErr)
		}
	})
}

func FuzzSplitList(f *testing.F) {
	f.Add(` /a b, "c,""d" ,""`)
	f.Fuzz(func(t *testing.T, value string) {
		items := SplitList(value)
		var inQuotes []string
		for _, item := range items {
			inQuotes = append(inQuotes, `"`+strings.ReplaceAll(item, `"`, `""`)+`"`)
		}
		if again := SplitList(strings.Join(inQuotes, ",")); !slices.Equal(again, items) {
			t.Fatalf("%q is %q, which reads back as %q", value, items, again)
		}
	})
}

func FuzzParseCommandLine(f *testing.F) {
	f.Add("-D\x00/d\x00-c\x00a=b\x00--c-d=e\x00-iFB16\x00-d5\x00-tpa\x00--single")
	f.Fuzz(func(t *testing.T, cmdline string) {
		c := ParseCommandLine(strings.Split(cmdline, "\x00"))
		args := []string{"-D", c.DataDir}
		for _, s := range c.Settings {
			args = append(args, "-c", s.Name+"="+s.Value)
		}
		if again := ParseCommandLine(args); again.DataDir != c.DataDir || !slices.Equal(again.Settings, c.Settings) {
			t.Fatalf("%q is %+v, which reads back as %+v", cmdline, c, again)
		}
	})
}
