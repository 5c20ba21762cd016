package authchange

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/postgres/hba"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

func TestAClientOnAnotherHostIsJudgedByWhatIsKnownOfIt(t *testing.T) {
	for _, c := range []struct {
		method    string
		password  password
		certified hba.Match
		want      string
	}{
		{"trust", noPassword, hba.No, ""},
		{"scram-sha-256", "scram", hba.No, ""},
		{"md5", md5Password, hba.No, ""},
		{"scram-sha-256", md5Password, hba.No, "it would shut out"},
		{"scram-sha-256", noPassword, hba.No, "it would shut out"},
		{"scram-sha-256", "", hba.No, "it may shut out"},
		{"scram-sha-256", "scram", hba.Yes, "it may shut out"},
		{"trust clientcert=verify-ca", "scram", hba.No, "it would shut out"},
		{"ldap ldapbindpasswd=hunter2", noPassword, hba.No, "it may shut out"},
		{"gss", "scram", hba.No, "it would shut out"},
	} {
		path := filepath.Join(t.TempDir(), "pg_hba.conf")
		if err := os.WriteFile(path, []byte("host all all 2001:db8::/32 "+c.method), 0o600); err != nil {
			t.Fatal(err)
		}
		j := judge{
			rules:  hba.Read(safefile.Root{}, path, 18).Rules(),
			server: answers{roles: map[string]role{"alice": {password: c.password}}},
			door:   &door{listeners: func() proc.Listeners { return proc.Listeners{} }},
		}
		alice := client{
			Client:    hba.Client{User: "alice", Database: "shop", Address: netip.MustParseAddr("2001:db8::7")},
			certified: c.certified, usesGSS: hba.No,
		}
		harm, _ := j.all(t.Context(), []client{alice}).harm()
		if start, _, _ := strings.Cut(harm, ` "alice"`); start != c.want || strings.Contains(harm, "hunter2") {
			t.Errorf("%s, with the password %q: the harm is %q, want %q", c.method, c.password, harm, c.want)
		}
	}
}

func TestAStandbyWithASlotCountsWhileItIsAway(t *testing.T) {
	j := judge{
		rules:  hba.Rules{File: &hba.File{}},
		server: answers{idleSlots: []string{"east"}},
	}
	if harm, _ := j.all(t.Context(), nil).harm(); !strings.Contains(harm, `the standby of the slot "east"`) {
		t.Errorf("the harm is %q", harm)
	}
}
