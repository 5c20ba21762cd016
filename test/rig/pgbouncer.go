package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer is a real one, in transaction mode and otherwise with its default settings. It ends with the test.
// PGHUGE_PGBOUNCER names another program than Debian's.
type PgBouncer struct {
	// Dir holds its socket and its log.
	Dir  string
	Port int
	*exec.Cmd

	t testing.TB
}

// Entry is the line of [databases] that leads from a name to the cluster's database postgres.
func (c *Cluster) Entry(name string) string {
	return fmt.Sprintf("%s = host=/run/postgresql port=%d dbname=postgres", name, c.Port)
}

// StartPgBouncer runs one as a user. The settings go into [pgbouncer].
func StartPgBouncer(t testing.TB, user string, databases []string, settings ...string) *PgBouncer {
	t.Helper()
	return StartPgBouncerIn(t, "/var/lib/postgresql", user, databases, settings...)
}

// StartPgBouncerIn keeps its files below a directory of the caller's, so it needs no sandbox.
func StartPgBouncerIn(t testing.TB, parent, user string, databases []string, settings ...string) *PgBouncer {
	t.Helper()
	program := cmp.Or(os.Getenv("PGHUGE_PGBOUNCER"), Tools()+"/pgbouncer/sbin/pgbouncer")
	if _, err := os.Stat(program); err != nil {
		Lacks(t, "PgBouncer: scripts/setup.sh pgbouncer unpacks it")
	}
	lastPort++
	p := &PgBouncer{Dir: fmt.Sprint(parent, "/pgbouncer", lastPort), Port: lastPort, t: t}
	for _, setting := range settings {
		_, _ = fmt.Sscanf(setting, "listen_port = %d", &p.Port)
	}
	Write(t, p.Dir+"/users", `"postgres" "`+Secret+`"`+"\n")
	Write(t, p.Dir+"/pgbouncer.ini", strings.Join(slices.Concat([]string{"[databases]"}, databases, []string{
		"[pgbouncer]", "pool_mode = transaction", "auth_type = trust", "auth_file = " + p.Dir + "/users",
		"admin_users = postgres", "unix_socket_dir = " + p.Dir, fmt.Sprint("listen_port = ", p.Port),
	}, settings, []string{""}), "\n"))
	Sh(t, `chown -R "$1": "$2"`, user, p.Dir)
	p.Cmd = (&Cluster{User: user, t: t}).Command(program, p.Dir+"/pgbouncer.ini")
	log, err := os.Create(p.Dir + "/log")
	Must(t, err)
	defer func() { _ = log.Close() }()
	p.Stderr = log
	Must(t, p.Start())
	t.Cleanup(func() { _, _ = p.Process.Kill(), p.Wait() })
	Await(t, "PgBouncer has started", func() bool {
		log, _ := os.ReadFile(p.Dir + "/log")
		if strings.Contains(string(log), "FATAL") {
			t.Fatalf("PgBouncer does not start:\n%s", log)
		}
		return strings.Contains(string(log), "process up")
	})
	return p
}

// Connect logs in through a socket directory, or a host.
func Connect(ctx context.Context, host string, port int, database string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(fmt.Sprintf("host=%s port=%d user=postgres sslmode=disable", host, port))
	if err != nil {
		return nil, err
	}
	config.Database = database
	config.Password = Secret
	return pgconn.ConnectConfig(ctx, config)
}

// Session is a connection through PgBouncer, which has run some statements and ends with the test.
func (p *PgBouncer) Session(database, statements string) *pgconn.PgConn {
	p.t.Helper()
	conn, err := Connect(p.t.Context(), p.Dir, p.Port, database)
	Must(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	Must(p.t, conn.Exec(p.t.Context(), statements).Close())
	return conn
}

// Admin runs a command on the console, and returns its rows by column.
func (p *PgBouncer) Admin(command string) (rows []map[string]string) {
	p.t.Helper()
	conn, err := Connect(p.t.Context(), p.Dir, p.Port, "pgbouncer")
	Must(p.t, err)
	defer func() { _ = conn.Close(context.Background()) }()
	results, err := conn.Exec(p.t.Context(), command).ReadAll()
	Must(p.t, err)
	for _, values := range results[0].Rows {
		row := map[string]string{}
		for i, field := range results[0].FieldDescriptions {
			row[field.Name] = string(values[i])
		}
		rows = append(rows, row)
	}
	return rows
}

// Paused names the databases that are, in order and with spaces between.
func (p *PgBouncer) Paused() string {
	p.t.Helper()
	var names []string
	for _, row := range p.Admin("SHOW DATABASES") {
		if row["paused"] == "1" {
			names = append(names, row["name"])
		}
	}
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

// AwaitWaiting waits until a client is held.
func (p *PgBouncer) AwaitWaiting() {
	p.t.Helper()
	Await(p.t, "a client waits in PgBouncer", func() bool {
		return p.Paused() != "" &&
			slices.ContainsFunc(p.Admin("SHOW POOLS"), func(row map[string]string) bool { return row["cl_waiting"] != "0" })
	})
}

// Setting is one of SHOW CONFIG, or "" in a version that lacks it.
func (p *PgBouncer) Setting(name string) string {
	p.t.Helper()
	for _, row := range p.Admin("SHOW CONFIG") {
		if row["key"] == name {
			return row["value"]
		}
	}
	return ""
}

// Settings is all of SHOW CONFIG.
func (p *PgBouncer) Settings() string { return fmt.Sprint(p.Admin("SHOW CONFIG")) }

// AddUsers lets more users log in with Secret.
func (p *PgBouncer) AddUsers(names ...string) {
	p.t.Helper()
	users := Read(p.t, p.Dir+"/users")
	for _, name := range names {
		users += fmt.Sprintf("%q %q\n", name, Secret)
	}
	Write(p.t, p.Dir+"/users", users)
	p.Admin("RELOAD")
}

// Send has a new client log in and run statements. The function that it returns waits for the client's end.
func (p *PgBouncer) Send(user, database, statements string) (result func() error) {
	done := make(chan error, 1)
	go func() {
		conn, err := pgconn.Connect(p.t.Context(), fmt.Sprintf("host=%s port=%d user=%s dbname=%s password=%s application_name=%[3]s",
			p.Dir, p.Port, user, database, Secret))
		if err == nil {
			err = conn.Exec(p.t.Context(), statements).Close()
			_ = conn.Close(context.Background())
		}
		done <- err
	}()
	return func() error {
		p.t.Helper()
		Await(p.t, "the client "+user+" has an answer", func() bool { return len(done) > 0 })
		return <-done
	}
}

// Count adds up a column of SHOW POOLS, without the console's own.
func (p *PgBouncer) Count(column string) (sum int) {
	p.t.Helper()
	for _, row := range p.Admin("SHOW POOLS") {
		if n, _ := strconv.Atoi(row[column]); row["database"] != "pgbouncer" {
			sum += n
		}
	}
	return sum
}
