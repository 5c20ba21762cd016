package hba

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
)

func read(t *testing.T, version int, content string) *File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "own.conf")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(safefile.Root{}, path, version)
}

func TestWhichRulesCouldDecideALogin(t *testing.T) {
	from := func(address string) Client {
		return Client{User: "alice", Database: "shop", Address: netip.MustParseAddr(address), SSL: Yes, GSSEncrypted: No}
	}
	local := Client{User: "alice", Database: "shop"}
	for _, c := range []struct {
		name, rules string
		version     int
		client      Client
		want        string
	}{
		{"IPv6", "host all all 0.0.0.0/0 trust\nhost all all 2001:db8::/32 md5", 18, from("2001:db8::7"), "md5"},
		{"a netmask", "host all all 10.0.0.0 255.0.0.0 md5", 18, from("10.9.8.7"), "md5"},
		{"another network", "host all all 10.0.0.0 255.0.0.0 md5", 18, from("11.9.8.7"), "reject"},
		{"bits beyond the prefix", "host all all 10.1.2.3/8 md5", 18, from("10.9.8.7"), "md5"},
		{"the host's network", "host all all samehost trust\nhost all all samenet md5", 18, from("10.0.0.9"), "md5"},
		{"a host name", "host all all .example.com md5", 18, from("10.0.0.9"), "md5 reject"},
		{"SSL", "hostnossl all all all trust\nhostgssenc all all all gss\nhostssl all all all md5", 18, from("::1"), "md5"},
		{"a keyword in quotes", `local "all" all trust`, 18, local, "reject"},
		{"a list with blanks", "local web, \"shop\" bob,alice ident # why\r\n", 18, local, "peer"},
		{"a quote in a name", `local all "a""#b" md5`, 18, Client{User: `a"#b`}, "md5"},
		{"a continued line", "local all \\\n all md5", 14, local, "md5"},
		{"a pattern", "local /^sh all md5", 16, local, "md5"},
		{"a pattern before there were any", "local /^sh all md5", 15, local, "reject"},
		{"a pattern that Go reads otherwise", `local /\bshop all md5`, 16, local, "md5 reject"},
		{"unknown groups", "local all +staff md5\nlocal sameuser all trust", 18, local, "md5 reject"},
		{"all is not replication", "local all all trust\nlocal replication all md5", 18, Client{Physical: true}, "md5"},
	} {
		rules := read(t, c.version, c.rules).Rules()
		rules.Networks = []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}
		var methods []string
		for _, rule := range rules.Deciding(c.client) {
			methods = append(methods, rule.Method)
		}
		if got := strings.Join(methods, " "); got != c.want || rules.Err != nil {
			t.Errorf("%s: got %q and the error %v, want %q", c.name, got, rules.Err, c.want)
		}
	}
}

func TestABrokenFileIsAnErrorThatQuotesNoneOfIt(t *testing.T) {
	for _, content := range []string{
		"host all all", "host all all all ldapbindpasswd=hunter2", "local all @absent trust", "include own.conf\ninclude own.conf",
		"include_dir absent", "include /dev/zero",
	} {
		if err := read(t, 18, content).Rules().Err; err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got the error %v", content, err)
		}
	}
}

func TestWhomAMapAllows(t *testing.T) {
	alice := Client{User: "alice", Roles: []string{"alice", "staff"}}
	for _, c := range []struct {
		maps    string
		version int
		want    Match
	}{
		{"m www-alice alice", 13, Yes},
		{"other www-alice alice", 13, No},
		{`m /^www-(.*)$ \1`, 13, Yes},
		{`m /^(www) \1`, 13, No},
		{"m www-alice +staff", 16, Yes},
		{"m www-alice all", 15, No},
		{"m www-alice alice\nm short", 18, No},
	} {
		if got := read(t, c.version, c.maps).Maps().Allows("m", "www-alice", alice); got != c.want {
			t.Errorf("%q in version %d: got %d, want %d", c.maps, c.version, got, c.want)
		}
	}
}
