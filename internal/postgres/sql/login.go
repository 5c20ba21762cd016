package sql

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgpassfile"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Login is the way in to one server: as its owner, with no password but that of the owner's ~/.pgpass.
type Login struct {
	// Files is the tree as the owner sees it, and Home the owner's home directory, or "".
	Files safefile.Root
	Home  string
	User  string
	// Socket is a socket directory or an address.
	Socket string
	Port   int
	// Database is the one to use where none is named, and "" for DefaultDatabase.
	Database string
	// Version is the server's major version.
	Version int
	// Refusal, if set, is why Run does not even try.
	Refusal error
	// StandIn is nil for a real server.
	StandIn StandIn
}

// Connect opens a session, for work that streams rows or keeps a transaction open.
func (l Login) Connect(ctx context.Context, database string, settings map[string]string) (*pgconn.PgConn, error) {
	return l.connect(ctx, database, 10*time.Second, l.neutralSettings(), settings)
}

// ConnectBare opens a session without the neutral settings, to read the values that those would hide.
// Its statements must name the schema of everything, and use no operator.
func (l Login) ConnectBare(ctx context.Context, database string, settings map[string]string) (*pgconn.PgConn, error) {
	return l.connect(ctx, database, loginTimeout, settings)
}

// connect opens a session with some groups of settings, of which a later one wins.
func (l Login) connect(
	ctx context.Context, database string, timeout time.Duration, settings ...map[string]string,
) (*pgconn.PgConn, error) {
	config, err := l.config(cmp.Or(database, l.Database, DefaultDatabase))
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = timeout
	config.RuntimeParams = map[string]string{"application_name": "pghuge"}
	for _, group := range settings {
		maps.Copy(config.RuntimeParams, group)
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err == nil {
		return conn, nil
	}
	if errors.Is(err, errNoPassword) {
		return nil, errNoPassword
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return nil, refusal
	}
	_, address := l.address()
	return nil, fmt.Errorf("cannot log in through %s: %w", address, cmp.Or(errors.Unwrap(err), err))
}

// neutralSettings beat those of the role and the database, which could change what a session sees or cut it short.
func (l Login) neutralSettings() map[string]string {
	settings := map[string]string{
		"role": "none", "jit": "off",
		// A database's owner can set its search_path, and so choose the functions that a superuser calls.
		"search_path":                   "pg_catalog, pg_temp",
		"default_transaction_isolation": "read committed", "exit_on_error": "off",
		"client_encoding": "SQL_ASCII", "standard_conforming_strings": "on", "array_nulls": "on", "transform_null_equals": "off",
	}
	if l.Version >= 14 {
		settings["idle_session_timeout"] = "0"
	}
	if l.Version >= 17 {
		settings["transaction_timeout"] = "0"
	}
	return settings
}

func (l Login) address() (network, address string) {
	port := strconv.Itoa(l.Port)
	if strings.HasPrefix(l.Socket, "/") || strings.HasPrefix(l.Socket, "@") {
		return "unix", filepath.Join(l.Socket, ".s.PGSQL."+port)
	}
	return "tcp", net.JoinHostPort(l.Socket, port)
}

func (l Login) config(database string) (*pgconn.Config, error) {
	// The library only learns from this host whether to try TLS: we dial.
	host := "/"
	network, address := l.address()
	if network == "tcp" {
		host = "127.0.0.1"
	}
	// Left to itself, the library would read root's passwords and certificates.
	config, err := pgconn.ParseConfig("host=" + host + " passfile='' sslcert='' sslkey='' sslrootcert='' user=owner")
	if err != nil {
		return nil, err
	}
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return l.Files.Dial(ctx, network, address) }
	config.User = l.User
	config.Database = database
	config.MaxProtocolMessageBodyLen = 1 << 20
	config.Password = l.password(database)
	if config.Password == "" {
		config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
			return pgproto3.NewFrontend(r, withoutPassword{w})
		}
	}
	if config.TLSConfig != nil {
		config.TLSConfig.Certificates = l.certificates()
	}
	return config, nil
}

// inHome is empty for a file that the owner does not have.
func (l Login) inHome(name string) []byte {
	if l.Home == "" {
		return nil
	}
	content, _ := l.Files.ReadFile(filepath.Join(l.Home, name))
	return content
}

func (l Login) password(database string) string {
	passwords, err := pgpassfile.ParsePassfile(bytes.NewReader(l.inHome(".pgpass")))
	if err != nil {
		return ""
	}
	port := strconv.Itoa(l.Port)
	return cmp.Or(passwords.FindPassword(l.Socket, port, database, l.User), passwords.FindPassword("localhost", port, database, l.User))
}

// certificates has the owner's client certificate, if there is one where libpq looks.
func (l Login) certificates() []tls.Certificate {
	pair, err := tls.X509KeyPair(l.inHome(".postgresql/postgresql.crt"), l.inHome(".postgresql/postgresql.key"))
	if err != nil {
		return nil
	}
	return []tls.Certificate{pair}
}

var errNoPassword = errors.New("no password supplied: the server asks for one, and its owner's ~/.pgpass has none")

// withoutPassword hangs up where the library would send an empty password. The server would log that as a failed
// login each time, and a directory service might lock the account.
type withoutPassword struct{ io.Writer }

func (w withoutPassword) Write(message []byte) (int, error) {
	const passwordMessage = "p" // also the first byte of a SASL response
	if bytes.HasPrefix(message, []byte(passwordMessage)) {
		return 0, errNoPassword
	}
	return w.Writer.Write(message)
}
