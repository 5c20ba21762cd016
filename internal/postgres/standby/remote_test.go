package standby

import (
	"strings"
	"testing"
)

func TestAConnectionStringKeepsItsChecksAndLosesItsSecrets(t *testing.T) {
	for _, c := range []struct{ text, password, kept string }{
		{`host=db password=hunter2 sslmode=verify-full`, "hunter2", "sslmode='verify-full'"},
		{` user = 'o\'b' password='hunter2 \\ \' x=y' sslpassword=hunter2`, `hunter2 \ ' x=y`, `user='o\'b'`},
		{`password=hunter2\ a sslrootcert=ca.crt`, "hunter2 a", "sslrootcert='/data/ca.crt'"},
		{`host=db dbname=replication replication=true`, "", "dbname='postgres' host='db'"},
		{`postgresql://rep:hunter2+%40@db:5433/shop?sslmode=require`, "hunter2+@", "port='5433' replication='false' sslmode='require'"},
		{`postgres://[::1]?password=hunter2+`, "hunter2+", "host='::1'"},
	} {
		parsed, understood := parseConninfo(c.text)
		spelled := parsed.forSession("/data")
		if !understood || parsed["password"] != c.password {
			t.Errorf("%s: the password is %q", c.text, parsed["password"])
		}
		if strings.Contains(spelled, "hunter2") || !strings.Contains(spelled, c.kept) {
			t.Errorf("%s: the session would have %s", c.text, spelled)
		}
	}
	for _, text := range []string{"", "db", "host=db password='a b", "postgresql://a:1,b:2/", "postgresql://db?a%20b=c"} {
		if _, understood := parseConninfo(text); understood {
			t.Errorf("%q is taken for a connection string", text)
		}
	}
}
