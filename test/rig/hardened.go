package rig

import (
	"os"
	"testing"
)

// The names on a hardened cluster.
const (
	hardenedRole     = "Chief DBA"
	hardenedDatabase = "shop"
)

// Harden makes a running cluster what a security guide asks for. Every login needs a password by scram-sha-256,
// the superuser is not called postgres, and the database postgres is gone. The owner's ~/.pgpass has the password.
func (c *Cluster) Harden() *Cluster {
	c.t.Helper()
	keepPassword(c.t)
	c.SQL("create role helper login superuser")
	c.SQL("create database " + hardenedDatabase)
	c.Role = "helper"
	c.Database = hardenedDatabase
	c.SQL(`alter role postgres rename to "` + hardenedRole + `"`)
	c.Role = hardenedRole
	c.SQL("set password_encryption = 'scram-sha-256'; alter role current_user password '" + Secret + "'; drop role helper")
	c.SQL("drop database postgres")
	c.Write("pg_hba.conf", "local all all scram-sha-256\nlocal replication all scram-sha-256\n")
	c.SQL("select pg_reload_conf()")
	Await(c.t, "a login needs a password", func() bool { return c.Run("psql", "-Xwc", "select", "passfile=/dev/null") != nil })
	return c
}

func keepPassword(t testing.TB) {
	const passfile = "/var/lib/postgresql/.pgpass"
	Write(t, passfile, "*:*:*:"+hardenedRole+":"+Secret+"\n")
	Sh(t, `chown postgres: "$1"; chmod 600 "$1"`, passfile)
	t.Cleanup(func() { Must(t, os.RemoveAll(passfile)) })
}

// loginAs gives a copy of a cluster the names that its original has.
func (c *Cluster) loginAs(original *Cluster) {
	c.Role = original.Role
	c.Database = original.Database
}
