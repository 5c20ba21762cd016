package pgbouncer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	// answerTimeout bounds one exchange. PgBouncer answers within a turn of its event loop.
	answerTimeout = 2 * time.Second
	// Any local user can run a program that is called pgbouncer, so what one may send is bounded.
	maxMessage, maxRows = 4 << 10, 10_000
)

// console is a session in PgBouncer's admin database. It needs no password
// from the user that PgBouncer runs as, and none is ever read or sent.
type console struct {
	conn net.Conn
	wire *pgproto3.Frontend
	// unanswered counts the SHOW commands whose end has not been read.
	unanswered int
}

// row is a line of a SHOW command's answer, by column. The columns vary with the version.
type row map[string]string

func (r row) count(column string) int {
	n, _ := strconv.Atoi(r[column])
	return n
}

func connect(ctx context.Context, root safefile.Root, p Process) (*console, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := root.As(&p.User).Dial(ctx, "unix", p.Socket)
	if err != nil {
		return nil, err
	}
	c := &console{conn: conn, wire: pgproto3.NewFrontend(conn, conn)}
	c.wire.SetMaxBodyLen(maxMessage)
	if err = c.login(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *console) login() error {
	_ = c.conn.SetDeadline(time.Now().Add(answerTimeout))
	c.wire.Send(&pgproto3.StartupMessage{
		ProtocolVersion: pgproto3.ProtocolVersion30,
		Parameters:      map[string]string{"user": "pgbouncer", "database": "pgbouncer", "application_name": "pghuge"},
	})
	if err := c.wire.Flush(); err != nil {
		return err
	}
	for {
		message, err := c.wire.Receive()
		switch message := message.(type) {
		case nil:
			return fmt.Errorf("its console does not answer: %w", err)
		case *pgproto3.ErrorResponse:
			return errors.New("its console refuses its own user: " + message.Message)
		case *pgproto3.AuthenticationOk:
		case pgproto3.AuthenticationResponseMessage:
			return errors.New("its console asks its own user for a password")
		case *pgproto3.ReadyForQuery:
			return nil
		}
	}
}

// peer is the process that made the socket listen: PgBouncer, or systemd on its behalf.
func (c *console) peer() (pid int) {
	if raw, err := c.conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if credentials, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(credentials.Pid)
			}
		})
	}
	return pid
}

// show sends a command for each database, if any, and then SHOW, whose answer says how things stand after them.
// Their own answers are passed over. That of PAUSE comes late or never, since it also waits for other people's pauses.
func (c *console) show(what, command string, databases ...string) (rows []row, err error) {
	_ = c.conn.SetDeadline(time.Now().Add(answerTimeout))
	for _, name := range databases {
		c.wire.Send(&pgproto3.Query{String: command + ` "` + strings.ReplaceAll(name, `"`, `""`) + `"`})
	}
	c.wire.Send(&pgproto3.Query{String: "SHOW " + what})
	c.unanswered++
	if err := c.wire.Flush(); err != nil {
		return nil, err
	}
	var columns []string
	for c.unanswered > 0 {
		message, err := c.wire.Receive()
		switch message := message.(type) {
		case nil:
			return nil, fmt.Errorf("its console does not answer: %w", err)
		case *pgproto3.RowDescription:
			columns, rows = nil, nil
			for _, field := range message.Fields {
				columns = append(columns, string(field.Name))
			}
		case *pgproto3.DataRow:
			if rows = append(rows, readRow(columns, message.Values)); len(rows) > maxRows {
				return nil, fmt.Errorf("it has more than %d %s", maxRows, strings.ToLower(what))
			}
		case *pgproto3.CommandComplete:
			if string(message.CommandTag) == "SHOW" {
				c.unanswered--
			}
		}
	}
	return rows, nil
}

func readRow(columns []string, values [][]byte) row {
	used := []string{"name", "database", "host", "port", "paused", "current_connections", "cl_waiting", "sv_login"}
	r := row{}
	for i, column := range columns[:min(len(columns), len(values))] {
		if slices.Contains(used, column) {
			r[column] = string(values[i])
		}
	}
	return r
}

func (c *console) close() { _ = c.conn.Close() }
