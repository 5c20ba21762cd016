package host

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/observe"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/test/rig"
)

// observed is what a plan has found of the cluster.
func observed(t *testing.T, c *rig.Cluster) *cluster.Cluster {
	t.Helper()
	const path = "/var/lib/facts.json"
	wantNoSecret(t, plan(t, "--pgdata", c.DataDir, "--save-facts", path))
	facts, err := observe.Decode([]byte(rig.Read(t, path)))
	rig.Must(t, err)
	return facts.Cluster(c.DataDir)
}

// wantAuthEdit asserts that an edit of a file is listed, with a harm that has all of these parts, or else with none.
func wantAuthEdit(t *testing.T, c *rig.Cluster, file string, harm ...string) {
	t.Helper()
	found := observed(t, c).Changes.Auth.Found
	if len(found) != 1 || found[0].Name != "pg_hba.conf" || !strings.Contains(found[0].What, file) {
		t.Fatalf("found %+v, want an edit of %s", found, file)
	}
	if harm == nil && found[0].Harm != "" {
		t.Errorf("a harmless edit has the harm %q", found[0].Harm)
	}
	for _, part := range harm {
		if !strings.Contains(found[0].Harm, part) {
			t.Errorf("the harm is %q, want %q in it", found[0].Harm, part)
		}
	}
}

// onLoopback is a stopped cluster that listens on a free TCP port.
func onLoopback(t *testing.T, major int, settings ...string) *rig.Cluster {
	c := rig.NewClusterOf(t, major, append(settings, "fsync = off", "listen_addresses = '127.0.0.1'")...)
	c.Port = int(netip.MustParseAddrPort(rig.FreeAddress(t)).Port())
	c.Set(fmt.Sprint("port = ", c.Port))
	return c
}

// stayConnected logs in from an address of the loopback, until the test ends.
func stayConnected(t *testing.T, c *rig.Cluster, source, parameters string) {
	t.Helper()
	config, err := pgconn.ParseConfig(fmt.Sprintf("host=127.0.0.1 port=%d dbname=postgres sslmode=disable %s", c.Port, parameters))
	rig.Must(t, err)
	config.DialFunc = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).DialContext
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
}

func TestAnEditOfTheRulesIsJudgedByWhomItWouldShutOut(t *testing.T) {
	rig.Real(t)
	c := onLoopback(t, 18, "ssl = on")
	rig.Sh(t, `cd "$1"; for name in server carol; do
		openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -keyout $name.key -out $name.crt 2>&1
		done; chmod 600 *.key; chown postgres: *.key *.crt`, c.DataDir)
	c.Set("ssl_ca_file = 'carol.crt'")
	const loaded = `local all postgres peer
local all pooled trust
hostssl all carol 127.0.0.1/32 cert
host all alice 127.0.0.0/8 scram-sha-256
host all bob,nightly 127.0.0.0/8 trust
host replication copier 127.0.0.4/32 trust
host postgres reader 127.0.0.5/32 trust
`
	c.Write("pg_hba.conf", loaded)
	c.Start().SQL(fmt.Sprintf(`create role staff; create role carol login; create role nightly login; create role pooled login;
		create role alice login password '%s' in role staff; create role bob login password '%[1]s';
		create role copier login replication; create role reader login replication`, rig.Secret))
	stayConnected(t, c, "127.0.0.2", "user=alice sslmode=require password="+rig.Secret)
	stayConnected(t, c, "127.0.0.3", "user=bob")
	stayConnected(t, c, "127.0.0.1", fmt.Sprintf("user=carol sslmode=require sslcert=%s/carol.crt sslkey=%[1]s/carol.key", c.DataDir))
	stayConnected(t, c, "127.0.0.4", "user=copier replication=true")
	stayConnected(t, c, "127.0.0.5", "user=reader replication=database")
	rig.StartPgBouncer(t, "postgres", []string{c.Entry("shop") + " user=pooled"}).Session("shop", "select")
	rig.Equal(t, "the edits before any", len(observed(t, c).Changes.Auth.Found), 0)

	for _, test := range []struct {
		name, first, without string
		harm                 []string
	}{
		{name: "a comment and a new network", first: "# for the new office\nhost all all 10.1.0.0/16 ldap ldapserver=x ldapbasedn=y " +
			"ldapbinddn=z ldapbindpasswd=" + rig.Secret},
		{name: "other ways to say the same", first: `hostssl all +staff samenet md5
			hostnossl "postgres" "/^b.b$" 127.0.0.0 255.255.255.0 trust
			host "replication" copier all reject
			host all alice office.invalid scram-sha-256`},
		{name: "a reject", first: "host all bob 127.0.0.3/32 reject", harm: []string{`would shut out "bob"`, "127.0.0.3", "pg_hba.conf:1 rejects"}},
		{name: "a line is gone", without: "host all alice", harm: []string{`"alice"`, "no line lets in"}},
		{name: "a group is rejected", first: "host all +staff all reject", harm: []string{`would shut out "alice"`}},
		{name: "only SSL is left", first: "hostnossl all alice,bob all reject", harm: []string{`would shut out "bob"`}},
		{name: "a password that was not asked", first: "host all bob all scram-sha-256", harm: []string{`"bob"`, "needs no password now"}},
		{name: "a password that the role lacks", first: "local all pooled md5", harm: []string{`"pooled"`, "no valid password"}},
		{name: "a certificate", first: "hostssl all alice all cert", harm: []string{`"alice"`, "wants a certificate"}},
		{name: "peer, for a pooler of another name", first: "local all pooled peer", harm: []string{`"pooled"`, `runs as "postgres"`}},
		{name: "a standby", without: "host replication", harm: []string{`the replication connection of "copier"`}},
		{name: "a subscriber", first: "host replication reader all trust", without: "host postgres reader", harm: []string{`"reader"`}},
		{name: "pghuge's own login", first: "local all postgres reject", harm: []string{"pghuge's own login"}},
		{name: "a role that is not connected", first: "host all nightly all reject", harm: []string{`"nightly"`, "not connected now"}},
		{name: "a host name", first: "host all bob office.invalid reject", harm: []string{`may shut out "bob"`, "cannot tell"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			rules := loaded
			if test.without != "" {
				rules = strings.Replace(rules, test.without, "#", 1)
			}
			c.Write("pg_hba.conf", test.first+"\n"+rules)
			wantAuthEdit(t, c, "pg_hba.conf", test.harm...)
		})
	}
}

func TestEveryFileThatDecidesALoginIsCompared(t *testing.T) {
	rig.Real(t)
	c := rig.NewClusterOf(t, 18, "fsync = off")
	const admit, reject = "local all all peer map=own\n", "local all all reject\n"
	reset := func() {
		rig.Sh(t, `cd "$1"; rm -rf rules extra`, c.DataDir)
		c.Write("rules/50-all.conf", admit)
		c.Write("extra/banned", "stranger\n")
		c.Write("extra/old.conf", reject)
		c.Write("pg_ident.conf", "own postgres postgres\n")
		c.Write("pg_hba.conf", "local all @extra/banned reject\ninclude_dir rules\n")
	}
	reset()
	admin := connect(t, c.Start())

	const shutsOut = `would shut out "postgres"`
	for _, test := range []struct{ name, script, file string }{
		{"a list of names", "echo postgres >>extra/banned", "extra/banned"},
		{"a file is added to a directory", "mv extra/old.conf rules/10-old.conf", "rules"},
		{"a file is taken from a directory", "mv rules/50-all.conf rules/50-all.off; echo 'host all all all trust' >>pg_hba.conf", "rules"},
		{"an old file is copied with its time", "touch -d 2001-01-01 extra/old.conf; cp -p extra/old.conf rules/50-all.conf", "50-all.conf"},
		{"a link leads to an old file", "ln -sf ../extra/old.conf rules/50-all.conf", "50-all.conf"},
		{"a map", "echo 'own root postgres' >pg_ident.conf", "pg_ident.conf"},
		{"the maps are gone", "rm pg_ident.conf", c.DataDir},
	} {
		t.Run(test.name, func(t *testing.T) {
			rig.Sh(t, `cd "$1"; `+test.script, c.DataDir)
			wantAuthEdit(t, c, test.file, shutsOut)
			reset()
			admin.reload()
		})
	}
	rig.Equal(t, "the edits after a reload", len(observed(t, c).Changes.Auth.Found), 0)

	t.Run("a reload that failed", func(t *testing.T) {
		c.Write("pg_ident.conf", "own postgres postgres\nown /( postgres\n")
		admin.reload()
		wantAuthEdit(t, c, "pg_ident.conf", shutsOut, "no map would load")
		reset()
		admin.reload()
	})
	t.Run("another hba_file", func(t *testing.T) {
		c.Set("hba_file = '" + c.DataDir + "/extra/old.conf'")
		admin.reload()
		wantAuthEdit(t, c, "old.conf", shutsOut)
	})
}

func TestAnEditOfTheRulesIsJudgedWithoutALogin(t *testing.T) {
	rig.Real(t)
	c := onLoopback(t, 13, "cluster_name = 'shop'").Start()
	c.SQL("create role alice login password '" + rig.Secret + "'; create role copier login replication")
	const loaded = "host all alice all md5\nhost replication copier all trust\n"
	c.Write("pg_hba.conf", loaded)
	rig.Must(t, c.Run("pg_ctl", "reload"))
	rig.Await(t, "the usual login is refused", func() bool { return c.Run("psql", "-Xwc", "select") != nil })
	stayConnected(t, c, "127.0.0.2", "user=alice password="+rig.Secret)
	rig.Sh(t, `install -d -o postgres "$1"`, c.DataDir+".wal")
	inBackground(t, c.Command("pg_receivewal", "-h", "127.0.0.1", "-U", "copier", "-D", c.DataDir+".wal"))
	rig.Await(t, "WAL is being streamed", func() bool {
		return strings.Contains(fmt.Sprint(postmaster.Children(machine.Host{}, c.PID())), " streaming ")
	})

	wantAuthEdit(t, c, "pg_hba.conf, unless it has been reloaded")
	c.Write("pg_hba.conf", strings.Replace(loaded, "trust", "md5", 1))
	wantAuthEdit(t, c, "pg_hba.conf", `would shut out the replication connection of "copier" from 127.0.0.1`)
	c.Write("pg_hba.conf", "hostnossl all alice all reject\n"+loaded)
	wantAuthEdit(t, c, "pg_hba.conf", `may shut out "alice"`)
}

// wantPrograms asserts the changes of programs, each given as a part of its description, and that none does harm.
func wantPrograms(t *testing.T, c *rig.Cluster, want ...string) {
	t.Helper()
	found := observed(t, c).Changes.Programs.Found
	if len(found) != len(want) {
		t.Fatalf("found %+v, want %q", found, want)
	}
	for _, part := range want {
		if !strings.Contains(fmt.Sprint(found), part) {
			t.Errorf("found %+v, want %q among it", found, part)
		}
	}
	for _, change := range found {
		rig.Equal(t, "the harm of "+change.Name, change.Harm, "")
	}
}

// withOwnPrograms starts a cluster from copies of postgres, of some of the system's libraries and of three to preload.
func withOwnPrograms(t *testing.T) (c *rig.Cluster, dir string) {
	rig.Real(t)
	c = rig.NewCluster(t, "fsync = off")
	dir = c.DataDir + ".programs"
	t.Cleanup(func() {
		c.Stop("immediate")
		rig.Must(t, os.RemoveAll(dir))
	})
	rig.Sh(t, `mkdir -p "$2"/{bin,lib,system}; cd "$2"
		ln -s "$1"/* bin; cp --remove-destination "$1"/{postgres,pg_ctl} bin; ln -s "$1"/../lib/* lib
		for name in auto_explain auth_delay; do cp --remove-destination "$1/../lib/$name.so" lib; done
		cp "$1/../lib/passwordcheck.so" check-1.so; cp check-1.so check-2.so; ln -s check-1.so check.so
		for name in libc.so.6 libz.so.1 libxml2.so.2 libssl.so.3 libpam.so.0 liblz4.so.1; do
			real=$(realpath "$(ldd bin/postgres | awk -v name=$name '$1 == name { print $3 }')")
			cp "$real" system; [ -e system/$name ] || ln -s "$(basename "$real")" system/$name
		done`, c.BinDir, dir)
	c.BinDir = dir + "/bin"
	c.Set(fmt.Sprintf("shared_preload_libraries = '%s/lib/auto_explain, %[1]s/lib/auth_delay.so, %[1]s/check'", dir))
	start := c.Command("pg_ctl", "start", "-l", c.Log)
	start.Env = append(start.Env, "LD_LIBRARY_PATH="+dir+"/system")
	rig.Must(t, start.Run())
	return c, dir
}

func TestReplacedProgramsAndLibrariesAreListed(t *testing.T) {
	c, dir := withOwnPrograms(t)
	do := func(script string) { rig.Sh(t, `cd "$1"; replace() { cp -p "$1" new; mv new "$1"; }; `+script, dir) }

	do("chmod g+w lib/auth_delay.so; ln lib/auto_explain.so second-name; ln -sf check-1.so check.so")
	wantPrograms(t, c)

	do("replace lib/auto_explain.so; replace bin/postgres; ln -sf check-2.so check.so")
	listed := []string{"the preloaded library auto_explain.so (replaced", "the program " + c.BinDir + "/postgres (replaced", "check.so (replaced"}
	wantPrograms(t, c, listed...)

	do("cp system/libz.so.1 system/libz.so.1.99; ln -sf libz.so.1.99 system/libz.so.1")
	wantPrograms(t, c, append(listed, "the library libz.so.1")...)

	do(`for name in libc.so.6 libxml2.so.2 libssl.so.3 libpam.so.0 liblz4.so.1; do replace "$(realpath system/$name)"; done`)
	listed = append(listed, "and 2 more (replaced")
	withoutLogin(t, c, func() { wantPrograms(t, c, listed...) })

	do(`sed -i 's/release version 2\.../release version 2.99/' system/libc.so.6`)
	wantPrograms(t, c, append(listed, "version 2.99 of the C library")...)

	// The locale need not exist for the catalog to name it.
	c.SQL("update pg_database set datcollate = 'en_US.UTF-8' where datname = 'template1'")
	found := observed(t, c).Changes.Programs.Found
	sorting := found[len(found)-1]
	rig.Equal(t, "the name to accept", sorting.Name, "libc")
	rig.Equal(t, "naming the database in "+sorting.Harm, strings.Contains(sorting.Harm, `"template1" sorts by it`), true)
}
