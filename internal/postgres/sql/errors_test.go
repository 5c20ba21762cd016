package sql

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
)

func TestOnlyTheServersSetUpIsADenial(t *testing.T) {
	state := func(code string) error {
		return &pgconn.PgError{Code: code, Message: "permission denied, see pg_hba.conf"}
	}
	dial := func(errno syscall.Errno) error {
		return &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)}
	}
	for name, test := range map[string]struct {
		err                   error
		atLogin, atAStatement bool
	}{
		"pg_hba.conf, or an unknown role": {state("28000"), true, false},
		"a wrong password":                {state("28P01"), true, false},
		"no password":                     {errNoPassword, true, false},
		"an unknown database":             {state("3D000"), true, false},
		"a closed database":               {state("55000"), true, false},
		"a missing privilege":             {state("42501"), true, true},
		"no socket":                       {dial(syscall.ENOENT), true, false},
		"a closed socket":                 {dial(syscall.EACCES), true, false},
		"a full queue":                    {dial(syscall.EAGAIN), false, false},
		"too many connections":            {state("53300"), false, false},
		"a statement timeout":             {state("57014"), false, false},
		"a file that the server lacks":    {state("58P01"), false, false},
		"anything else":                   {errors.New("authentication failed"), false, false},
	} {
		login := Login{StandIn: func(int, []string) ([]Result, error) { return nil, test.err }}
		if _, err := login.Query(t.Context(), "select"); err == nil || IsDenied(err) != test.atLogin {
			t.Errorf("%s at a login gives %#v", name, err)
		}
		login.StandIn = func(int, []string) ([]Result, error) { return []Result{{Err: test.err}}, nil }
		if _, err := login.Query(t.Context(), "select"); err == nil || IsDenied(err) != test.atAStatement {
			t.Errorf("%s at a statement gives %#v", name, err)
		}
	}
}

// serve plays a server that sends these messages after the startup packet. It returns all that it then receives.
func serve(t *testing.T, messages ...pgproto3.BackendMessage) (Login, <-chan []byte) {
	login := Login{Files: safefile.Root{Dir: t.TempDir()}, User: "owner", Socket: "/", Port: 1}
	listener, err := net.Listen("unix", login.Files.Path("/.s.PGSQL.1"))
	if err != nil {
		t.Fatal(err)
	}
	received := make(chan []byte, 1)
	go func() {
		defer close(received)
		conn, err := listener.Accept()
		_ = listener.Close()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		backend := pgproto3.NewBackend(conn, conn)
		_, _ = backend.ReceiveStartupMessage()
		for _, message := range messages {
			backend.Send(message)
		}
		_ = backend.Flush()
		rest, _ := io.ReadAll(conn)
		received <- rest
	}()
	return login, received
}

func TestNoEmptyPasswordIsTried(t *testing.T) {
	for _, request := range []pgproto3.BackendMessage{
		&pgproto3.AuthenticationCleartextPassword{}, &pgproto3.AuthenticationMD5Password{},
		&pgproto3.AuthenticationSASL{AuthMechanisms: []string{"SCRAM-SHA-256"}},
	} {
		login, received := serve(t, request)
		_, err := login.Query(t.Context(), "select")
		if sent := <-received; !IsDenied(err) || len(sent) > 0 {
			t.Errorf("%T gives %v, after sending %q", request, err, sent)
		}
	}
}

func TestAStatementWithoutAnAnswerTimesOut(t *testing.T) {
	login, _ := serve(t, &pgproto3.AuthenticationOk{}, &pgproto3.ReadyForQuery{TxStatus: 'I'})
	results, err := login.Run(t.Context(), 200*time.Millisecond, "CHECKPOINT", "CHECKPOINT")
	failures := []error{err}
	if err == nil {
		failures = []error{results[0].Err, results[1].Err}
	}
	for _, failure := range failures {
		if !errors.Is(failure, command.ErrTimeout) {
			t.Errorf("got %v", failure)
		}
	}
}
