package pgbouncer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	// answerTimeout bounds one exchange. PgBouncer answers within a turn of its event loop.
	answerTimeout = 2 * time.Second

	// Any local user can run a program that is called pgbouncer, so what one may send is bounded.
	// The bound on an answer has room for some 150,000 databases or clients, more than PgBouncer can serve.
	maxMessageBytes = 64 << 10
	maxAnswerBytes  = 64 << 20
	// messageBytes is what keeping a message costs, beside its text, and rowBytes what a row adds to that.
	messageBytes = 100
	rowBytes     = 200
)

// console is a session in PgBouncer's admin database. It needs no password
// from the user that PgBouncer runs as, and none is ever read or sent.
type console struct {
	root    safefile.Root
	process Process
	// patience is for how long an exchange that fails is tried again.
	patience time.Duration
	// batchBytes is the most that is sent before the replies are read.
	batchBytes int

	// conn is nil before the login, and after a failure.
	conn net.Conn
	wire *pgproto3.Frontend
}

func newConsole(root safefile.Root, process Process) *console {
	return &console{root: root, process: process, patience: answerTimeout, batchBytes: maxBatchBytes}
}

// reply is PgBouncer's answer to one command.
type reply struct {
	tag string
	// refusal is the text of an error, or "".
	refusal string
	rows    []row
}

// connect logs in, unless there is a session.
func (c *console) connect(ctx context.Context) error {
	if c.conn != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := c.root.As(&c.process.User).Dial(ctx, "unix", c.process.Socket)
	if err != nil {
		return err
	}
	c.conn = conn
	c.wire = pgproto3.NewFrontend(conn, conn)
	c.wire.SetMaxBodyLen(maxMessageBytes)
	if err := c.login(); err != nil {
		c.close()
		return err
	}
	return nil
}

func (c *console) login() error {
	// The peer is the process that made the socket listen: PgBouncer, or systemd on its behalf.
	if peer := c.peer(); peer != c.process.PID && isPgBouncer(c.root, peer) {
		return fmt.Errorf("its socket %s leads to process %d", c.process.Socket, peer)
	}
	_ = c.conn.SetDeadline(time.Now().Add(answerTimeout))
	c.wire.Send(&pgproto3.StartupMessage{
		ProtocolVersion: pgproto3.ProtocolVersion30,
		Parameters:      map[string]string{"user": adminUser, "database": adminDatabase, "application_name": "pghuge"},
	})
	if err := c.wire.Flush(); err != nil {
		return noAnswer(err)
	}
	for {
		message, err := c.wire.Receive()
		if err != nil {
			return noAnswer(err)
		}
		switch message := message.(type) {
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

func noAnswer(err error) error { return fmt.Errorf("its console does not answer: %w", err) }

// peer is the pid at the socket's other end, or 0.
func (c *console) peer() (pid int) {
	raw, err := c.conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		if credentials, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(credentials.Pid)
		}
	})
	return pid
}

// exchange sends commands in one write, and reads replies until complete says that none is missing.
// A failure ends the session, since what it would send next is not known.
func (c *console) exchange(ctx context.Context, commands []string, complete func([]reply) bool) ([]reply, error) {
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	_ = c.conn.SetDeadline(time.Now().Add(answerTimeout))
	for _, command := range commands {
		c.wire.Send(&pgproto3.Query{String: command})
	}
	if err := c.wire.Flush(); err != nil {
		c.close()
		return nil, noAnswer(err)
	}
	replies, err := c.receive(complete)
	if err != nil {
		c.close()
	}
	return replies, err
}

func (c *console) receive(complete func([]reply) bool) ([]reply, error) {
	var replies []reply
	var current reply
	var columns []string
	for size := 0; size < maxAnswerBytes; size += messageBytes {
		message, err := c.wire.Receive()
		if err != nil {
			return nil, noAnswer(err)
		}
		switch message := message.(type) {
		case *pgproto3.RowDescription:
			columns = nil
			for _, field := range message.Fields {
				columns = append(columns, string(field.Name))
			}
		case *pgproto3.DataRow:
			current.rows = append(current.rows, readRow(columns, message.Values))
			size += rowBytes
			for _, value := range message.Values {
				size += len(value)
			}
		case *pgproto3.CommandComplete:
			current.tag = string(message.CommandTag)
			size += len(current.tag)
		case *pgproto3.ErrorResponse:
			current.refusal = message.Message
			size += len(current.refusal)
		case *pgproto3.ReadyForQuery:
			replies = append(replies, current)
			if complete(replies) {
				return replies, nil
			}
			current = reply{}
		}
	}
	return nil, fmt.Errorf("its console sends an answer of more than %dMB", maxAnswerBytes>>20)
}

// retry repeats try until it succeeds, patience runs out or PgBouncer has ended.
func (c *console) retry(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(c.patience)
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 500*time.Millisecond) {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		err := try()
		if err == nil || time.Now().After(deadline) || !c.process.Runs(c.root) {
			return err
		}
		time.Sleep(delay)
	}
}

func (c *console) close() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}
