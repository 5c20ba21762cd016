package host

import (
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// psqlIn runs statements in a database.
func psqlIn(t *testing.T, c *rig.Cluster, database string, statements ...string) {
	t.Helper()
	args := []string{"-Xd", database, "-v", "ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	rig.Must(t, c.Run("psql", args...))
}

func TestTheGateLogsInWhereAnAdministratorCould(t *testing.T) {
	loadRules := func(t *testing.T, c *rig.Cluster, rules string) {
		c.Write("pg_hba.conf", rules)
		rig.Must(t, c.Run("pg_ctl", "reload"))
		rig.Await(t, "the usual login is refused", func() bool { return c.Run("psql", "-Xwc", "select") != nil })
	}
	for name, test := range map[string]struct {
		setting string
		harden  func(t *testing.T, c *rig.Cluster)
	}{
		"there is no database postgres": {"", func(t *testing.T, c *rig.Cluster) {
			psqlIn(t, c, "shop", "drop database postgres")
		}},
		"the socket directory is relative": {"unix_socket_directories = '..,/run/postgresql'", func(*testing.T, *rig.Cluster) {}},
		"the superuser has another name": {"", func(t *testing.T, c *rig.Cluster) {
			c.SQL("create role other superuser login")
			rig.Must(t, c.Run("psql", "-XU", "other", "-d", "shop", "-c", "alter role postgres rename to dba", "-c", "checkpoint"))
		}},
		"pg_ident.conf maps the owner to a role, for one database": {"", func(t *testing.T, c *rig.Cluster) {
			c.SQL("create role dba superuser login")
			c.Write("pg_ident.conf", "admins postgres dba\n")
			loadRules(t, c, "local shop all peer map=admins\n")
		}},
		"only a password over TCP is taken": {"listen_addresses = '127.0.0.1'", func(t *testing.T, c *rig.Cluster) {
			c.SQL("create role dba superuser login password '" + rig.Secret + "'")
			rig.Sh(t, `install -o postgres -m 600 <(echo "*:*:shop:dba:$1") ~postgres/.pgpass`, rig.Secret)
			t.Cleanup(func() { rig.Sh(t, "rm ~postgres/.pgpass") })
			loadRules(t, c, "host all all 127.0.0.1/32 scram-sha-256\n")
		}},
		"the policy names the login": {"", func(t *testing.T, c *rig.Cluster) {
			c.SQL(`create role "Watch Dog" superuser login`)
			rig.Policy(t, "[postgres]\nuser = 'Watch Dog'\ndatabase = 'shop'")
			loadRules(t, c, "local all \"Watch Dog\" trust\n")
		}},
		"the role's own settings would blind it": {"", func(t *testing.T, c *rig.Cluster) {
			c.SQL(`create role nobody; alter role postgres set role = nobody; alter role postgres set statement_timeout = 1;
				alter database postgres set transaction_timeout = 1; alter database postgres set idle_session_timeout = 1;
				alter database postgres set search_path = public, pg_catalog; alter database postgres set transform_null_equals = on`)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Real(t)
			c := rig.NewClusterOf(t, 18, "fsync = off", test.setting).Start()
			c.SQL("create database shop")
			start, stop := backupCalls(18)
			backup := connect(t, c, `\c shop`+"\n"+start)
			test.harden(t, c)
			wantBusy(t, c, "backup-running: a session has started a backup")
			backup.run(stop)

			report := forceRestart(t, c, "--detailed-exitcode").Want(0, "applied")
			wantNoSecret(t, report)
			rig.Equal(t, "blocks being re-warmed", report.Restarts[0].BlocksRewarmed > 0, true)
			log, _ := os.ReadFile(c.Log)
			rig.Equal(t, "a checkpoint ahead of the stop", strings.Contains(string(log), "checkpoint starting: immediate force wait"), true)
		})
	}
}

func TestPghugesOwnRefusedLoginsAreNoClients(t *testing.T) {
	rig.Real(t)
	c := rig.NewClusterOf(t, 13).Start()
	c.Write("pg_hba.conf", "local all all reject\n")
	c.SQL("select pg_reload_conf()")
	rig.Await(t, "logins are refused", func() bool { return c.Run("psql", "-c", "select") != nil })
	// A plan tries several logins at once, and each has a process for a moment.
	for range 20 {
		plan(t).Want(0, "planned").WantHas("restart-owed", false)
	}
}
