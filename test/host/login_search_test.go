package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/test/rig"
)

func TestTheSearchFindsALoginThatSeesEverySession(t *testing.T) {
	rig.Real(t)
	c := onLoopback(t, 18, "ssl = on", "ssl_ca_file = 'dba.crt'", "unix_socket_directories = '/run/postgresql, /var/lib/postgresql'")
	rig.Sh(t, `cd "$1"; for name in server dba; do
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -keyout $name.key -out $name.crt 2>&1
		done; chmod 600 *.key; chown postgres: *.key *.crt`, c.DataDir)
	c.Start().SQL(fmt.Sprintf(`create role dba superuser login password '%s'; create role weak login;
		create role limited login connection limit 0 in role pg_monitor`, rig.Secret))
	c.SQL("create database closed allow_connections false")
	c.SQL("create database shop")
	admin := connect(t, c)
	forget := func() { rig.Sh(t, "rm -rf ~postgres/.pgpass ~postgres/.postgresql") }
	t.Cleanup(forget)

	const keepPasswords = `install -o postgres -m 600 <(printf '%s\n' "$@") ~postgres/.pgpass`
	for _, test := range []struct {
		name, hba, ident string
		passwords        []string
		certificate      bool
	}{
		{name: "a client certificate", hba: "hostssl all all all cert", certificate: true},
		{name: "a password for 127.0.0.1 alone", hba: "host all all all scram-sha-256", passwords: []string{"127.0.0.1:*:*:dba:" + rig.Secret}},
		{name: "a password for the second socket", hba: "local all all scram-sha-256", passwords: []string{"/var/lib/postgresql:*:*:dba:" + rig.Secret}},
		{name: "many passwords, and TCP alone", hba: "host shop dba all scram-sha-256", passwords: []string{
			"*:*:shop:a:x", "*:*:b:b:x", "*:*:c:c:x", "*:*:shop:dba:" + rig.Secret}},
		{name: "the first role has no connection left", hba: "local all all peer map=m", ident: "m postgres limited\nm postgres dba"},
		{name: "the first role sees too little", hba: "local all all peer map=m", ident: "m postgres weak\nm /^post dba"},
		{name: "the first database is closed", hba: "local closed,shop dba trust"},
	} {
		t.Run(test.name, func(t *testing.T) {
			forget()
			rig.Sh(t, keepPasswords, test.passwords...)
			if test.certificate {
				rig.Sh(t, `for end in crt key; do install -D -o postgres -m 600 "$1/dba.$end" ~postgres/.postgresql/postgresql.$end; done`, c.DataDir)
			}
			c.Write("pg_hba.conf", test.hba)
			c.Write("pg_ident.conf", test.ident)
			admin.reload()
			seen := observed(t, c)
			if seen.Activity.Sight != cluster.AllSessions || seen.Route.User != "dba" {
				t.Errorf("the route is %+v, and its error %v", seen.Route, seen.Activity.NoLogin)
			}
		})
	}
}

// reload has the server read its files. The postmaster signals a session before it reads pg_hba.conf, but takes no
// connection in between.
func (s *sqlSession) reload() {
	s.t.Helper()
	before := s.run("select pg_conf_load_time()")
	s.run("select pg_reload_conf()")
	rig.Await(s.t, "the server has reloaded", func() bool { return s.run("select pg_conf_load_time()") != before })
	// The postmaster signals its children first, and reads pg_hba.conf afterwards. It answers nobody until it has.
	rig.Must(s.t, s.cluster.Run("pg_isready", "--timeout=60"))
}

func TestALoginGoesThroughAnAbstractSocket(t *testing.T) {
	rig.Real(t)
	c := onLoopback(t, 18, "unix_socket_directories = '@pghuge-test'")
	c.Write("pg_hba.conf", "local all all peer")
	rig.Equal(t, "the sight", observed(t, c.Start()).Activity.Sight, cluster.AllSessions)
}

func TestADeniedLoginIsBlamedOnARoleThatExists(t *testing.T) {
	c := running(t)
	c.SQL("create role other superuser login")
	c.Role = "other"
	c.Database = "postgres"
	admin := connect(t, c, "alter role postgres rename to dba", "checkpoint")
	c.Write("pg_hba.conf", "local all all peer")
	admin.reload()
	cause := fmt.Sprint(observed(t, c).Activity.NoLogin)
	rig.Equal(t, "the cause in "+cause, strings.Contains(cause, `Peer authentication failed for user "dba"`), true)
}
