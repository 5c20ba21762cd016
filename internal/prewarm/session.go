package prewarm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Server is the way in to a running server, as a superuser.
type Server struct {
	Version int
	Connect func(ctx context.Context, database string, settings map[string]string) (*pgconn.PgConn, error)
}

// home stands for the login's own database, which a session starts from. Shared catalogs are read there.
const home = ""

// settings add to those of every login, and beat whatever a database's owner has set.
var settings = map[string]string{
	"session_replication_role": "replica", "default_transaction_read_only": "off",
	"lock_timeout": "1ms", "statement_timeout": "0", "idle_in_transaction_session_timeout": "1min",
	"client_min_messages": "error", "max_parallel_workers_per_gather": "0",
}

// session is one transaction in one database. It is never committed.
type session struct {
	conn    *pgconn.PgConn
	began   time.Time
	standby bool
	// firesTriggers says that DDL would run an event trigger, whose function may be anyone's.
	firesTriggers bool
}

func (s Server) open(ctx context.Context, database string) (*session, error) {
	all := maps.Clone(settings)
	if s.Version >= 17 {
		all["event_triggers"] = "off"
	}
	conn, err := s.Connect(ctx, database, all)
	if err != nil {
		return nil, err
	}
	opened := &session{conn: conn, began: time.Now()}
	// With session_replication_role = replica, only event triggers that are enabled always or for replicas fire.
	rows, err := opened.query(ctx, `begin; select pg_is_in_recovery(),
		exists (select from pg_event_trigger where evtenabled in ('A', 'R') and evtevent like 'ddl\_command\_%')`)
	if err != nil {
		opened.close()
		return nil, err
	}
	opened.standby = rows[0][0] == "t"
	opened.firesTriggers = rows[0][1] == "t" && s.Version < 17
	return opened, nil
}

// query returns the rows of the statements.
func (s *session) query(ctx context.Context, sql string) (rows [][]string, err error) {
	results, err := s.conn.Exec(ctx, sql).ReadAll()
	for _, result := range results {
		for _, values := range result.Rows {
			var row []string
			for _, value := range values {
				row = append(row, string(value))
			}
			rows = append(rows, row)
		}
	}
	return rows, err
}

func (s *session) close() {
	if s != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // that rolls back
	}
}

// function is a C function of one of PostgreSQL's contrib libraries.
type function struct{ library, symbol, declaration string }

var (
	// ErrStandby marks a standby, which can only use the functions that it has from its primary.
	ErrStandby = errors.New("a standby can create no function")
	// ErrEventTrigger marks a database in which creating a function would run somebody's code.
	ErrEventTrigger = errors.New("it has an event trigger that is enabled always, or for replicas")
)

// provide makes the function callable in this session, and returns its name.
func (s *session) provide(ctx context.Context, f function) (name string, err error) {
	if !s.standby && !s.firesTriggers {
		_, err := s.query(ctx, fmt.Sprintf("create function pg_temp.%s%s as '$libdir/%s', '%[1]s' language c",
			f.symbol, f.declaration, f.library))
		return "pg_temp." + f.symbol, err
	}
	// The extension's own will do, unless its owner or that of its schema could put something else under the name.
	rows, err := s.query(ctx, fmt.Sprintf(`
		select format('%%I.%%I', n.nspname, p.proname)
		  from pg_proc p join pg_namespace n on n.oid = p.pronamespace, pg_database d
		 where p.proname = '%[1]s' and p.prosrc = '%[1]s' and p.probin ~ '^(\$libdir/)?%[2]s$'
		   and d.datname = current_database() and not exists (
		       select from pg_roles r where not r.rolsuper and r.oid in (p.proowner,
		         case pg_get_userbyid(n.nspowner) when 'pg_database_owner' then d.datdba else n.nspowner end))`,
		f.symbol, f.library))
	switch {
	case err != nil:
		return "", err
	case len(rows) > 0:
		return rows[0][0], nil
	case s.standby:
		return "", fmt.Errorf("%w, and %s is not installed", ErrStandby, f.library)
	}
	return "", ErrEventTrigger
}

// databases lists those that take connections, by OID. 0 stands for the shared catalogs.
func (s *session) databases(ctx context.Context) (map[uint32]string, error) {
	rows, err := s.query(ctx, "select oid, datname from pg_database where datallowconn and datconnlimit <> -2")
	names := map[uint32]string{0: home}
	for _, row := range rows {
		names[uint32(number(row[0]))] = row[1]
	}
	return names, err
}
