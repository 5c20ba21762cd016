package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"github.com/pghuge/pghuge/internal/size"
)

const policyWithEveryKey = `# Every key of the first release, and none at its default.
[pool]
page_size = "1GB"
headroom = "5%"
other_users = "2GB"
max_memory_percent = 70
min_free_memory = "1536MB"
on_shortfall = "degrade"

[postgres]
edit_config = false

[boot]
reserve = "cmdline"

[restart]
mode = "never"
timeout = "90s"

[patroni]
leader = "switchover"

[discovery]
owners = ["postgres", "PgSQL"]

[[cluster]]
data_dir = "/srv/Shop"
name = "shop"
config_file = "/etc/shop.conf"
bindir = "/opt/pg/bin"
unit = "shop.service"
page_size = "2MB"

[[cluster]]
name = "17/test"
skip = true
`

func TestAPolicyThatSaysNothingOrTheDefaultsIsTheDefault(t *testing.T) {
	for _, text := range []string{"", "\ufeff", "# nothing\n[pool]\n", `
		pool = {page_size = "auto", headroom = "0", other_users = "auto", max_memory_percent = 80, min_free_memory = "512MB", on_shortfall = "fail"}
		postgres.edit_config = true
		boot.reserve = "auto"
		restart = {mode = "auto", timeout = "10m"}
		discovery.owners = ["postgres"]`,
	} {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, Default()) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestEveryPolicyKeyIsReadHoweverItIsTyped(t *testing.T) {
	want := Policy{
		PageSize: 1 << 30, HeadroomPercent: 5, OtherUsers: new(2 * size.GB), MaxMemoryPercent: 70,
		MinFreeMemory: 1536 * size.MB, Degrade: true, OnDemand: OnDemand{Auto: true},
		Reserve: ReserveCmdline, NeverRestart: true, Timeout: 90 * time.Second, PatroniLeader: "switchover",
		Drain:  DefaultDrain,
		Owners: []string{"postgres", "PgSQL"},
		Clusters: []ClusterPolicy{
			{DataDir: "/srv/Shop", Name: "shop", ConfigFile: "/etc/shop.conf", BinDir: "/opt/pg/bin",
				Unit: "shop.service", PageSize: 2 << 20},
			{Name: "17/test", Skip: true},
		},
	}
	for name, replacements := range map[string][]string{
		"as it is":          nil,
		"CRLF":              {"\n", "\r\n"},
		"CR":                {"\n", "\r"},
		"BOM":               {"# Every", "\ufeff# Every"},
		"a Latin-1 comment": {"Every", "Gr\xf6\xdfe"},
		"letter case": {"degrade", "Degrade", "cmdline", "CMDLINE", "never", "Never", "1GB", "1gb", "90s", "90S",
			"false", `"False"`},
		"size spellings": {"1GB", "1 GiB", "2GB", "2G", "1536MB", "1.5GB", "2MB", "2048kB"},
		"other spellings": {"5%", " 5 % ", "70", `"70%"`, "90s", "1 minute 30 secs", "true", `"yes"`, "/srv/Shop",
			"/srv//Shop/"},
	} {
		got, err := Parse([]byte(strings.NewReplacer(replacements...).Replace(policyWithEveryKey)))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestTheKeysAboutClients(t *testing.T) {
	got, err := Parse([]byte(`
		restart = {when_busy = "Proceed", prewarm = "no", before = ["psql", " a; $b ", ""], after = ["/opt/my tools/x"]}
		pgbouncer = {hold = false, drain_timeout = "250 ms"}`))
	want := Default()
	want.ProceedWhenBusy, want.NoPrewarm, want.NoHold, want.Drain = true, true, true, 250*time.Millisecond
	want.Before, want.After = []string{"psql", " a; $b ", ""}, []string{"/opt/my tools/x"}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for text, want := range map[string]string{
		`restart.before = "curl -u me:secret x"`:   "no shell runs it",
		`restart.before = ["curl -u me:secret x"]`: "the program alone",
		`restart.before = ["bin/secret"]`:          "absolute path",
		`restart.after = ["sleep", 5]`:             "each word needs quotes",
		`restart.after = ["a", "secret\u0000"]`:    "no NUL",
		`pgbouncer.drain_timeout = 5`:              `write it like "90s"`,
		`pgbouncer.drain_timeout = "0s"`:           "from a millisecond",
	} {
		if _, err := Parse([]byte(text)); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestHeadroomMayBeASize(t *testing.T) {
	if got, err := Parse([]byte(`pool.headroom = "64M"`)); got.Headroom != 64*size.MB || got.HeadroomPercent != 0 ||
		err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPolicyFaultsGiveTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct{ old, faulty, want string }{
		{"headroom", "hedroom", `line 4: unknown key "pool.hedroom"; the nearest known key is "pool.headroom"`},
		{"headroom", "Headroom", `line 4: unknown key "pool.Headroom"; the nearest known key is "pool.headroom"`},
		{"headroom", "timeout", `line 4: unknown key "pool.timeout"; the nearest known key is "restart.timeout"`},
		{"skip", "skipp", `line 36: unknown key "cluster.skipp"; the nearest known key is "cluster.skip"`},
		{"skip", "pagesize", `line 36: unknown key "cluster.pagesize"; the nearest known key is "cluster.page_size"`},
		{"[pool]\n", "", `line 2: unknown key "page_size"; the nearest known key is "pool.page_size"`},
		{"[boot]", "[Boot]", `line 13: unknown table "Boot"; the nearest known one is "boot"`},
		{"[boot]", "[[boot]]", "line 13: write [boot]"},
		{`"1GB"`, "1GB", "line 3: "},
		{`"1GB"`, "“1GB”", "straight quotes"},
		{` "1GB"`, "\u00a0'1GB'", "no-break space"},
		{`"1GB"`, `"3MB"`, `line 3: pool.page_size: "3MB" is not a page size`},
		{`"5%"`, `"101%"`, "line 4: pool.headroom"},
		{`"2GB"`, "512", "line 5: pool.other_users: 512 has no unit"},
		{"70", "0.7", "line 6: pool.max_memory_percent"},
		{"70", "nan", "line 6: pool.max_memory_percent"},
		{"1536MB", "1,5GB", "line 7: pool.min_free_memory"},
		{"degrade", "ignore", `line 8: pool.on_shortfall: "ignore" is not one of ["fail" "degrade"]`},
		{"false", `"maybe"`, "line 11: postgres.edit_config"},
		{`"90s"`, "90", "line 18: restart.timeout"},
		{`"postgres", "PgSQL"`, `"postgres, pgsql"`, "line 24: discovery.owners"},
		{`"PgSQL"`, "\n7,\n", "line 25: discovery.owners"},
		{`"PgSQL"`, strings.Repeat("\n'a',", 300) + "7", "line 324: discovery.owners: it must be a list"},
		{"/srv/Shop", "srv", `line 27: cluster.data_dir: "srv" is not an absolute path`},
		{"shop.service", "../shop", "line 31: cluster.unit"},
		{`name = "17/test"`, "", "number 2 needs data_dir"},
		{`name = "17/test"`, `data_dir = "/srv/Shop/"`, "number 2 repeats number 1"},
		{"# Every", "\xff\xfe#\x00", "save it as UTF-8"},
		{"# Every", strings.Repeat("#", maxPolicySize), "larger than the limit"},
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			text := strings.ReplaceAll(strings.Replace(policyWithEveryKey, c.old, c.faulty, 1), "\n", ending)
			if _, err := Parse([]byte(text)); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("with %.30q: got %v, want %s", c.faulty, err, c.want)
				break
			}
		}
	}
}

// numbered repeats a format that takes a number.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

type largePolicy struct{ name, text, want string }

// largePolicies has the costliest shapes on both sides of each limit. An empty want means that it is accepted.
func largePolicies() []largePolicy {
	repeat := strings.Repeat
	owners := func(count int) string { return "[discovery]\nowners = [\n" + numbered(count, "'u%d',\n") }
	fullClusters := numbered(2000, "[[cluster]]\ndata_dir = '/srv/%d'\nname = 'a'\nconfig_file = '/a'\n"+
		"bindir = '/a'\nunit = 'a'\npage_size = '2MB'\nskip = true\n")
	longKey := repeat(repeat("k", 32)+".", 3) + "k"
	longPath := "[" + longKey + "]\n" + repeat(longKey+" = {", 4)
	return []largePolicy{
		{"a dotted key", repeat("a.", 20_000) + "a = 1", "line 1: keys or brackets nest deeper than the limit of 4"},
		{"a dotted header", "\n[" + repeat("'a' . ", 20_000) + "a]", "line 2: keys or brackets nest deeper"},
		{"nested lists", "a = " + repeat("[", 500_000), "line 1: keys or brackets nest deeper"},
		{"nested tables", "a = " + repeat("{a =\t", 100_000), "line 1: keys or brackets nest deeper"},
		{"a long header", "[" + repeat("a", 8000) + "]\n" + numbered(19_000, "k%d = 1\n"), "line 1: a key is longer"},
		{"long paths", longPath + numbered(4900, "k%d.a.a.a = 1,") + "}}}}", "line 1: unknown table"},
		{"many long paths", longPath + numbered(19_000, "k%d = 1,") + "}}}}", "line 1: unknown table"},
		{"too many dotted keys", numbered(10_001, "k%d.a = 1\n"), "line 10001: it has more than"},
		{"a long value", "\na = \"\"\"" + repeat("\\\n", 400_000) + `"""`, "line 2: a key or value is longer"},
		{"10 MB of blank lines", repeat("\n", 10<<20), "larger than the limit of 1 MB"},
		{"blank lines", repeat("\n", 1<<20), ""},
		{"a typo after comments", repeat("#\n", 500_000) + "pool.hedroom = 0", "line 500001: unknown key"},
		{"comments before many keys", "pool = {" + repeat(" #\n", 250_000) + numbered(19_000, "k%d = 1,\n") + "}",
			"line 250001: unknown key"},
		{"a long list", owners(19_000) + "]", ""},
		{"too long a list", owners(50_000) + "]", "line 20002: it has more than the limit of 20000"},
		{"a fault late in a list", owners(19_000) + "7,\n'a']", "line 19003: discovery.owners"},
		{"a typo before a list", "[pool]\nhedroom = 0\n" + owners(19_000) + "]", "line 2: unknown key"},
		{"many tables", numbered(20_000, "[t%d]\n"), `line 1: unknown table "t0"`},
		{"many clusters", fullClusters, ""},
		{"too many clusters", numbered(19_000, "[[cluster]]\nname = 'c%d'\n"), "line 20001: it has more than"},
		{"a typo after many clusters", fullClusters + "skipp = true", "line 16001: unknown key"},
		{"a repeated cluster", "cluster = [" + numbered(9000, "{name = 'c%d'},") + "{name = 'c1'}]",
			"number 9001 repeats number 2"},
		{"a typo in an inline cluster", "cluster = [\n" + numbered(9000, "{name = 'c%d'},\n") + "{namex = 'a'},\n]",
			"line 9002: unknown key"},
		{"punctuation in strings and comments", `cluster = [{name = "\"[[[[[#"}, {name = '{{{{{\'}, # [[[[[ "
			{name = '''` + "\n" + `[[[[['''''}, {name = """\"""[[[[["""}]
			boot.reserve = 1`, "line 4: boot.reserve"},
	}
}

func TestLargePoliciesAreReadOrRefusedAtALimit(t *testing.T) {
	for _, c := range largePolicies() {
		_, err := Parse([]byte(c.text))
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %.200v, want %q", c.name, err, c.want)
		}
	}
}

func BenchmarkLargePolicies(b *testing.B) {
	for _, c := range largePolicies() {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			content := []byte(c.text)
			for b.Loop() {
				_, _ = Parse(content)
			}
		})
	}
}

// The limits and the line numbers hold only if the scan and the TOML library cut a file at the same places.
func wantEveryBeginningValid(t *testing.T, text string, items []policyItem) {
	if !utf8.ValidString(text) || toml.Unmarshal([]byte(text), new(map[string]any)) != nil {
		return
	}
	beginning := ""
	for _, item := range items {
		beginning += string(item.text)
		if err := toml.Unmarshal([]byte(beginning+item.closing), new(map[string]any)); err != nil {
			t.Fatalf("%q begins with %q: %v", text, beginning+item.closing, err)
		}
	}
}

func FuzzPolicy(f *testing.F) {
	for _, seed := range []string{policyWithEveryKey, `cluster = [{name = "a"}]`, "[cluster]", "[pool.a]\nb = [\n1]",
		"restart.timeout = '1h 5min'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse([]byte(text))
		if items, limit := scanPolicy(text); limit == nil && !strings.Contains(text, "\ufeff") {
			wantEveryBeginningValid(t, text, items)
		}
		if err != nil {
			if strings.Contains(err.Error(), "%!w(") && !strings.Contains(text, "%!w(") {
				t.Errorf("the error has no cause: %v", err)
			}
			return
		}
		if p.MaxMemoryPercent < 1 || p.MaxMemoryPercent > 100 || p.Timeout < time.Second ||
			min(p.Headroom, p.MinFreeMemory) < 0 || p.PageSize&(p.PageSize-1) != 0 {
			t.Errorf("accepted %+v", p)
		}
		// The start hook reads the policy from the state.
		var stored Policy
		if data, err := json.Marshal(p); err != nil || json.Unmarshal(data, &stored) != nil ||
			!reflect.DeepEqual(stored, p) {
			t.Errorf("%+v is stored as %+v, %v", p, stored, err)
		}
		if strings.ContainsAny(text, "\r\ufeff") {
			return
		}
		if windows, err := Parse([]byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))); err != nil ||
			!reflect.DeepEqual(windows, p) {
			t.Errorf("saved on Windows, %+v becomes %+v, %v", p, windows, err)
		}
	})
}
