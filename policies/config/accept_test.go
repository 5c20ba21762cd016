package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestAChangeIsAcceptedHoweverItsNameIsSpelled(t *testing.T) {
	for _, c := range []struct {
		typed, change string
		want          bool
	}{
		{"fsync", "fsync", true},
		{"FSync", "fsync", true},
		{"timezone", "TimeZone", true},
		{" port , fsync,", "fsync", true},
		{"/etc/postgresql/17/main/pg_hba.conf", "pg_hba.conf", true},
		{"$libdir/auto_explain", "auto_explain.so", true},
		{"/usr/lib/postgresql/17/lib/auto_explain.so", "auto_explain", true},
		{"libc", "libc.so.6", true},
		{"libstdc++.so.6.0.30", "libstdc++.so.6", true},
		{"auto_explain", "auto_explain.log_analyze", false},
		{"ssl", "ssl_cert_file", false},
		{"libc", "libcrypto.so.3", false},
	} {
		names, err := ParseAccepted(c.typed)
		if err != nil {
			t.Fatalf("--accept %q: %v", c.typed, err)
		}
		policy, err := Parse([]byte("[restart]\naccept = ['" + c.typed + "']\n"))
		if err != nil {
			t.Fatalf("restart.accept = [%q]: %v", c.typed, err)
		}
		for _, o := range []Options{{Flags: Flags{Accept: names}}, {Policy: policy}} {
			if got := o.Accepts(c.change); got != c.want {
				t.Errorf("%q accepts %q: %v, want %v", c.typed, c.change, got, c.want)
			}
		}
	}
}

func TestWhatNamesNoChangeIsRefused(t *testing.T) {
	for value, want := range map[string]string{
		`[""]`:            "a name is empty",
		`[" , "]`:         "a name is empty",
		`["fsync = off"]`: `write "fsync" alone`,
		`["all"]`:         "each change has to be named",
		`["max_*"]`:       "each change has to be named",
		`["--yes"]`:       "is not a name",
		`["port fsync"]`:  "with commas between several",
		`["/"]`:           "is not a name",
		`true`:            "a list of names in quotes",
		`[["fsync"]]`:     "a list of names in quotes",
	} {
		_, err := Parse([]byte("[restart]\naccept = " + value + "\n"))
		if err == nil || !strings.Contains(err.Error(), "line 2: restart.accept: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("accept = %s: got %v, want the line and %q", value, err, want)
		}
	}
}

func TestTheFlagIsNotRememberedForLaterRuns(t *testing.T) {
	o := Options{Flags: Flags{Accept: Accepted{"fsync"}, BinDir: "/opt/pg"}}
	if want := (Options{Flags: Flags{BinDir: "/opt/pg"}}); !reflect.DeepEqual(*o.ToRemember(), want) {
		t.Errorf("remembered %+v, want %+v", *o.ToRemember(), want)
	}
}
