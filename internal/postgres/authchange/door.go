package authchange

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/hba"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// demand is what the running server asks of a connection.
type demand int

const (
	// untold is a server that could not be asked, or whose answer says nothing of its rules.
	untold demand = iota
	nothing
	aPassword
	// refusal is a rule that rejects, no rule, or a rule that goes by who the client is, such as peer or cert.
	refusal
)

const (
	knockTimeout = 3 * time.Second
	// mostKnocks bounds the connections of one look.
	mostKnocks = 200
)

// door asks the running server what it demands of a client. It sends a connection's first message, reads the answer and
// hangs up, as psql does before it prompts for a password. It sends no password and no statement.
type door struct {
	files     safefile.Root
	server    *cluster.Server
	listeners func() proc.Listeners
	demands   map[string]demand
	// silent says that the server has let a connection time out, so that no other is tried.
	silent bool
}

func newDoor(h machine.Host, c *cluster.Cluster) *door {
	return &door{
		files: h.Files(c.Instance), server: c.Server, demands: map[string]demand{},
		listeners: sync.OnceValue(func() proc.Listeners {
			listeners, _ := proc.ReadSockets(h.Root).ListenersOf(proc.Of(h.Root, c.Server.PID))
			return listeners
		}),
	}
}

// reaches reports whether a connection from an address can be made on this host.
func (d *door) reaches(source netip.Addr) bool {
	if !source.IsValid() {
		return d.listeners().Paths != nil
	}
	_, found := d.listeners().From(source)
	return found
}

func (d *door) demandOf(ctx context.Context, c hba.Client) demand {
	key := fmt.Sprintf("%q %q %s %d", c.User, c.Database, c.Address, c.SSL)
	answer, asked := d.demands[key]
	givenUp := d.silent || len(d.demands) >= mostKnocks
	if asked || givenUp || !d.reaches(c.Address) {
		return answer
	}
	ctx, cancel := context.WithTimeout(ctx, knockTimeout)
	defer cancel()
	d.demands[key] = d.knock(ctx, c)
	d.silent = ctx.Err() != nil
	return d.demands[key]
}

func (d *door) knock(ctx context.Context, c hba.Client) demand {
	conn, err := d.dial(ctx, c.Address)
	if err != nil {
		return untold
	}
	defer func() { _ = conn.Close() }()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()

	var stream io.ReadWriter = conn
	if c.Address.IsValid() && c.SSL != hba.No {
		if stream, err = offerTLS(conn); err != nil {
			return untold
		}
	}
	parameters := map[string]string{"user": c.User, "database": c.Database, "application_name": "pghuge"}
	if c.Physical {
		parameters["replication"] = "true"
	}
	frontend := pgproto3.NewFrontend(stream, stream)
	frontend.SetMaxBodyLen(1 << 16)
	frontend.Send(&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: parameters})
	if frontend.Flush() != nil {
		return untold
	}
	return readDemand(frontend)
}

func readDemand(frontend *pgproto3.Frontend) demand {
	const invalidAuthorization = "28000"
	message, _ := frontend.Receive() // an error leaves no message, and so tells nothing
	switch message := message.(type) {
	case *pgproto3.AuthenticationOk:
		frontend.Send(&pgproto3.Terminate{})
		_ = frontend.Flush()
		// Hanging up before the server has finished would put a broken pipe in its log.
		for range 100 {
			if _, err := frontend.Receive(); err != nil {
				break
			}
		}
		return nothing
	case *pgproto3.AuthenticationSASL, *pgproto3.AuthenticationMD5Password, *pgproto3.AuthenticationCleartextPassword:
		return aPassword
	case *pgproto3.ErrorResponse:
		if message.Code == invalidAuthorization {
			return refusal
		}
	}
	return untold
}

func (d *door) dial(ctx context.Context, source netip.Addr) (net.Conn, error) {
	if !source.IsValid() {
		path := d.listeners().Paths[0]
		if !strings.HasPrefix(path, "@") && !filepath.IsAbs(path) {
			path = filepath.Join(d.server.Socket, filepath.Base(path))
		}
		return d.files.Dial(ctx, "unix", path)
	}
	target, _ := d.listeners().From(source)
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(source, 0))}
	return dialer.DialContext(ctx, "tcp", target.String())
}

// offerTLS goes on without it where the server has none, as libpq does.
func offerTLS(conn net.Conn) (io.ReadWriter, error) {
	request, _ := (&pgproto3.SSLRequest{}).Encode(nil)
	_, writeErr := conn.Write(request)
	var answer [1]byte
	_, readErr := io.ReadFull(conn, answer[:])
	if err := errors.Join(writeErr, readErr); err != nil || answer[0] != 'S' {
		return conn, err
	}
	// The socket is the postmaster's own, and no secret goes over it.
	return tls.Client(conn, &tls.Config{InsecureSkipVerify: true}), nil
}
