package pgpool

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/pgconf"
)

// Sign is something on a server that only a Pgpool has a use for.
type Sign struct {
	// What continues "the server has".
	What string
	// FromAnotherHost says that no Pgpool of this host can have left it.
	FromAnotherHost bool
}

// recoveryScript matches the scripts of online recovery, which must lie in the data directory.
var recoveryScript = regexp.MustCompile(`^(pgpool_remote_start|(replication_mode_)?recovery_(1st|2nd)_stage)(\.sh)?$`)

// FileSigns finds the signs among the names in a data directory and the server's settings.
func FileSigns(dataDirNames []string, settings []pgconf.Setting) (signs []Sign) {
	for _, name := range slices.Sorted(slices.Values(dataDirNames)) {
		if recoveryScript.MatchString(name) {
			signs = append(signs, Sign{What: "the script " + name + " in its data directory"})
		}
	}
	if i := slices.IndexFunc(settings, func(s pgconf.Setting) bool { return strings.HasPrefix(s.Name, "pgpool.") }); i >= 0 {
		signs = append(signs, Sign{What: "the setting " + settings[i].Name})
	}
	return signs
}

// StatementTexts is where, in a data directory, pg_stat_statements keeps the texts of queries.
const StatementTexts = "pg_stat_tmp/pgss_query_texts.stat"

// ownQuery matches Pgpool's streaming replication check, and its question whether a table is a system catalog.
var ownQuery = regexp.MustCompile(`SELECT application_name, state, sync_state,\(EXTRACT\(EPOCH FROM replay_lag\)` +
	`|SELECT count\(\*\) FROM (pg_catalog\.)?pg_class AS c, (pg_catalog\.)?pg_namespace AS n WHERE c\.oid = (pg_catalog\.to|pgpool)_regclass`)

// StatementSigns looks through the content of StatementTexts.
func StatementSigns(texts []byte) []Sign {
	if !ownQuery.Match(texts) {
		return nil
	}
	return []Sign{{What: "Pgpool's own queries in pg_stat_statements"}}
}

const extensions = `('pgpool_recovery', 'pgpool_adm', 'pgpool_regclass')`

// ExtensionQuery finds Pgpool's extensions in one database. Its rows, like Query's, are "pgpool", a kind and a detail.
const ExtensionQuery = `select 'pgpool', 'extension', extname || ' in database ' || current_database()
  from pg_extension where extname in ` + extensions

// Query finds the signs that take SQL.
//
// Pgpool's own checks set no application_name and last milliseconds. What lasts is a pooled connection, idle after the
// DISCARD ALL of reset_query_list. Pgpool has passed on its client's startup packet, so the client's application_name
// outlives that. PgBouncer sets the name later and so loses it, and poolers that log in under a name of their own are left out.
const Query = ExtensionQuery + `
union all select 'pgpool', 'role', rolname::text from pg_roles where rolcanlogin and rolname ~* '^pgpool'
union all select distinct 'pgpool', 'session', coalesce(host(client_addr), '') from pg_stat_activity
  where backend_type = 'client backend' and (application_name ~* '^pgpool' or state = 'idle' and ltrim(query) = 'DISCARD ALL'
    and application_name !~* '^$|bouncer|pgcat|pgdog|odyssey|supavisor')
union all select 'pgpool', 'template', datname::text from pg_database
  where datname = 'template1' and datallowconn and exists (select from pg_available_extensions() where name in ` + extensions + `)`

// ReadRows takes the kinds and details that a query gave. It also says whether ExtensionQuery is worth running in
// template1, where Pgpool's manual installs them. A login there holds up CREATE DATABASE, so it is the last thing to try.
func ReadRows(rows [][]string) (signs []Sign, tryTemplate bool) {
	for _, row := range rows {
		kind := row[0]
		detail := row[1]
		switch kind {
		case "extension":
			signs = append(signs, Sign{What: "the extension " + detail})
		case "role":
			signs = append(signs, Sign{What: fmt.Sprintf("the role %q", detail)})
		case "session":
			signs = append(signs, sessionSign(detail))
		case "template":
			tryTemplate = true
		}
	}
	return signs, tryTemplate
}

func sessionSign(client string) Sign {
	address, err := netip.ParseAddr(client)
	if err != nil {
		return Sign{What: "a session of Pgpool's on its Unix socket"}
	}
	own, _ := net.InterfaceAddrs()
	isOwn := slices.ContainsFunc(own, func(a net.Addr) bool { return strings.HasPrefix(a.String(), client+"/") })
	return Sign{What: "a session of Pgpool's from " + client, FromAnotherHost: !isOwn && !address.IsLoopback()}
}

// Unknown stands for the signs that could not be looked for.
func Unknown(err error) Sign {
	return Sign{What: fmt.Sprintf("not answered the question about Pgpool's signs (%v)", err)}
}
