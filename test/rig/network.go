package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

// Network stands for another host: a network namespace, joined to the sandbox's by a veth pair. It ends with the test.
type Network struct {
	// Name is what `ip netns` calls it.
	Name string
	// Server4 and Server6 are the sandbox's addresses on the link, and Client4 and Client6 the other host's.
	Server4, Server6, Client4, Client6 string

	t testing.TB
}

var lastNetwork int

// NewNetwork makes one. A server that is to listen on a single address of the link must start after it.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	if !inSandbox() {
		Lacks(t, "root")
	}
	lastNetwork++
	n := &Network{
		Name: fmt.Sprint("clients", lastNetwork), t: t,
		Server4: fmt.Sprintf("198.18.%d.1", lastNetwork), Server6: fmt.Sprintf("2001:db8:%d::1", lastNetwork),
		Client4: fmt.Sprintf("198.18.%d.2", lastNetwork), Client6: fmt.Sprintf("2001:db8:%d::2", lastNetwork),
	}
	Sh(t, `ip netns add "$1"; ip link add "$1" type veth peer name uplink netns "$1"
		ip address add "$2/24" dev "$1"; ip address add "$3/64" dev "$1" nodad
		ip -n "$1" address add "$4/24" dev uplink; ip -n "$1" address add "$5/64" dev uplink nodad
		ip link set "$1" up; ip -n "$1" link set uplink up; ip -n "$1" link set lo up`,
		n.Name, n.Server4, n.Server6, n.Client4, n.Client6)
	t.Cleanup(func() { Sh(t, `ip link delete "$1"; ip netns delete "$1"`, n.Name) })
	return n
}

// Admit lets the clients of every Network log in to a cluster that is yet to start.
func (c *Cluster) Admit() *Cluster {
	hba := c.DataDir + "/pg_hba.conf"
	Write(c.t, hba, Read(c.t, hba)+"host all all 198.18.0.0/16 trust\nhost all all 2001:db8::/32 trust\n")
	return c
}

// enter moves the calling goroutine to the other host, until leave is called.
func (n *Network) enter() (leave func(), err error) {
	there, err := os.Open("/run/netns/" + n.Name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = there.Close() }()
	runtime.LockOSThread()
	here, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	return func() {
		if unix.Setns(int(here.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread() // a thread that stays locked ends with its goroutine
		}
		_ = here.Close()
	}, unix.Setns(int(there.Fd()), unix.CLONE_NEWNET)
}

// Do calls a function on the other host: the sockets that it opens and the processes that it starts are there.
// Its own goroutines are not. So StartPgBouncer in it gives a PgBouncer on another host.
func (n *Network) Do(there func()) {
	n.t.Helper()
	leave, err := n.enter()
	Must(n.t, err)
	defer leave()
	there()
}

// Start starts a process on the other host.
func (n *Network) Start(cmd *exec.Cmd) {
	n.t.Helper()
	n.Do(func() { Must(n.t, cmd.Start()) })
}

// Dial connects from the other host, to an address that is no name. It fits pgconn's DialFunc.
func (n *Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	leave, err := n.enter()
	if err != nil {
		return nil, err
	}
	defer leave()
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Connect logs in from the other host.
func (n *Network) Connect(ctx context.Context, host string, port int, database string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(fmt.Sprintf("host=%s port=%d user=postgres dbname=%s sslmode=disable", host, port, database))
	if err != nil {
		return nil, err
	}
	config.Password = Secret
	config.DialFunc = n.Dial
	return pgconn.ConnectConfig(ctx, config)
}
