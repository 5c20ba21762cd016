package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgpassfile"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/prewarm"
)

// Sessions is the way in to a server for work that streams rows or keeps a transaction open.
// It logs in as SQL does: as the owner, with no password but that of the owner's ~/.pgpass.
func (h Host) Sessions(i Instance, s *Server) prewarm.Server {
	passwords := &pgpassfile.Passfile{}
	if account, err := user.LookupId(strconv.Itoa(i.Owner.UID)); err == nil {
		passwords, _ = pgpassfile.ParsePassfile(strings.NewReader(h.files(i).Text(filepath.Join(account.HomeDir, ".pgpass"))))
	}
	connect := func(ctx context.Context, database string, settings map[string]string) (*pgconn.PgConn, error) {
		// Left to itself, the library would read root's passwords and certificates.
		host, port := "/", strconv.Itoa(s.Port)
		if !strings.HasPrefix(s.Socket, "/") && !strings.HasPrefix(s.Socket, "@") {
			host = "localhost"
		}
		config, err := pgconn.ParseConfig("host=" + host + " passfile='' sslcert='' sslkey='' sslrootcert='' user=owner")
		if err != nil {
			return nil, err
		}
		network, address := "unix", filepath.Join(s.Socket, ".s.PGSQL."+port)
		if host != "/" {
			network, address = "tcp", net.JoinHostPort(s.Socket, port)
		}
		config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return h.files(i).Dial(ctx, network, address)
		}
		config.User, config.Database, config.ConnectTimeout = i.Owner.Name, database, 10*time.Second
		config.RuntimeParams, config.MaxProtocolMessageBodyLen = settings, 1<<20
		config.RuntimeParams["application_name"] = "pghuge"
		if passwords != nil {
			config.Password = cmp.Or(passwords.FindPassword(s.Socket, port, database, config.User),
				passwords.FindPassword("localhost", port, database, config.User))
		}
		conn, err := pgconn.ConnectConfig(ctx, config)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
			return nil, refusal
		} else if err != nil {
			return nil, fmt.Errorf("cannot log in through %s: %w", address, cmp.Or(errors.Unwrap(err), err))
		}
		return conn, nil
	}
	return prewarm.Server{Version: i.Version, Connect: connect}
}
