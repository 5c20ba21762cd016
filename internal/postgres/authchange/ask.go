package authchange

import (
	"context"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/hba"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// answers is what a server has said. What it has not said is zero.
type answers struct {
	// loaded is when it last read its files.
	loaded     time.Time
	hba, ident fileInUse
	// clients has pghuge's own login, and all others if seesAll is set.
	clients []client
	seesAll bool
	// roles has those that may log in, and databases the first few that take logins.
	roles     map[string]role
	databases []string
	// idleSlots are the physical replication slots whose standbys are not connected.
	idleSlots []string
}

// fileInUse is the server's hba_file or ident_file. faulty says that it could not load what is there now.
type fileInUse struct {
	path   string
	faulty bool
}

type role struct {
	memberOf []string
	password password
}

// password is what kind a role has.
type password string

// The kinds. The zero value is one that we may not see.
const (
	noPassword  password = "none"
	md5Password password = "md5"
)

const (
	loadedQuery = `
select 'auth-loaded', (extract(epoch from pg_conf_load_time()) * 1000000)::bigint, pg_has_role('pg_read_all_stats', 'usage')`

	pathsQuery = `select 'auth-paths', current_setting('hba_file'), current_setting('ident_file')`

	// A line that "cannot match", such as hostssl with ssl off, is loaded all the same.
	hbaFaultsQuery   = `select 'auth-fault' from pg_hba_file_rules where error is not null and type is null limit 1`
	identFaultsQuery = `select 'auth-fault' from pg_ident_file_mappings where error is not null limit 1`
	// firstWithIdentView is the version that brought pg_ident_file_mappings.
	firstWithIdentView = 15

	clientsQuery = `
select 'auth-client', a.pid, a.pid = pg_backend_pid(), a.usename, a.datname, host(a.client_addr),
       s.ssl, s.client_dn, g.gss_authenticated, g.encrypted
  from pg_stat_activity a left join pg_stat_ssl s using (pid) left join pg_stat_gssapi g using (pid)
 where a.client_port is not null and a.usename is not null and a.backend_type in ('client backend', 'walsender')
   and (a.pid = pg_backend_pid() or a.application_name <> 'pghuge' or a.usename <> session_user)
 order by a.pid = pg_backend_pid(), a.usename, a.datname, a.client_addr`

	// For pg_hba.conf a superuser is a member only of the roles that it was granted, so pg_has_role will not do.
	rolesQuery = `
with recursive membership(member, roleid) as (
    select oid, oid from pg_roles where rolcanlogin
    union select member, m.roleid from membership
            join (select member as grantee, roleid from pg_auth_members) m on m.grantee = membership.roleid)
select 'auth-role', pg_get_userbyid(member), pg_get_userbyid(roleid) from membership`

	passwordsQuery = `
select 'auth-password', rolname,
       case when rolpassword is null or rolvaliduntil < now() then 'none'
            when rolpassword like 'md5%' then 'md5' else 'scram' end
  from pg_authid where rolcanlogin`

	absentQuery = `
(select 'auth-database', datname from pg_database where datallowconn and not datistemplate order by oid limit 50)
union all select 'auth-slot', slot_name from pg_replication_slots where slot_type = 'physical' and not active`
)

// ask logs in once. Each statement can be denied alone.
func ask(ctx context.Context, login sql.Login, version int) (a answers) {
	statements := []string{loadedQuery, clientsQuery, pathsQuery, rolesQuery, passwordsQuery, absentQuery, hbaFaultsQuery}
	if version >= firstWithIdentView {
		statements = append(statements, identFaultsQuery)
	}
	results, err := login.Run(ctx, sql.Timeout, statements...)
	if err != nil {
		return a
	}
	said := map[string]sql.Result{}
	for i, statement := range statements {
		said[statement] = results[i]
	}

	for _, row := range said[loadedQuery].Rows.Of("auth-loaded") {
		a.loaded = time.UnixMicro(parse.Int(row[0]))
		a.seesAll = row[1] == "t" && said[clientsQuery].Err == nil
	}
	for _, row := range said[pathsQuery].Rows.Of("auth-paths") {
		a.hba = fileInUse{filepath.Clean(row[0]), said[hbaFaultsQuery].Rows != nil}
		a.ident = fileInUse{filepath.Clean(row[1]), said[identFaultsQuery].Rows != nil}
	}
	a.roles = readRoles(said[rolesQuery].Rows, said[passwordsQuery].Rows)
	for _, row := range said[clientsQuery].Rows.Of("auth-client") {
		a.clients = append(a.clients, readClient(row))
	}
	a.databases = slices.Concat(said[absentQuery].Rows.Of("auth-database")...)
	a.idleSlots = slices.Concat(said[absentQuery].Rows.Of("auth-slot")...)
	return a
}

func readRoles(memberships, passwords sql.Rows) map[string]role {
	roles := map[string]role{}
	for _, row := range memberships.Of("auth-role") {
		roles[row[0]] = role{memberOf: append(roles[row[0]].memberOf, row[1])}
	}
	for _, row := range passwords.Of("auth-password") {
		roles[row[0]] = role{memberOf: roles[row[0]].memberOf, password: password(row[1])}
	}
	return roles
}

func readClient(row []string) client {
	address, _ := netip.ParseAddr(row[4])
	return client{
		Client: hba.Client{
			User: row[2], Database: row[3], Physical: row[3] == "", Address: address,
			SSL: hba.Known(row[5] == "t"), GSSEncrypted: hba.Known(row[8] == "t"),
		},
		pid: int(parse.Int(row[0])), own: row[1] == "t",
		certified: hba.Known(row[6] != ""), subject: row[6], usesGSS: hba.Known(row[7] == "t"),
	}
}
