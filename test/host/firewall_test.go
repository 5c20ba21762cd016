package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/firewall"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

var fromHere dialer = new(net.Dialer).DialContext

func hostPort(host string, port int) string { return net.JoinHostPort(host, fmt.Sprint(port)) }

// answers reports whether a connection is accepted or refused within some time.
func (dial dialer) answers(host string, port int, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	conn, err := dial(ctx, "tcp", hostPort(host, port))
	if err == nil {
		_ = conn.Close()
	}
	failure, failed := errors.AsType[net.Error](err)
	return !failed || !failure.Timeout()
}

func (dial dialer) wantHeld(t *testing.T, host string, port int) {
	t.Helper()
	rig.Equal(t, "an answer from "+hostPort(host, port), dial.answers(host, port, 50*time.Millisecond), false)
}

func (dial dialer) wantAnswer(t *testing.T, host string, port int) {
	t.Helper()
	rig.Equal(t, "an answer from "+hostPort(host, port), dial.answers(host, port, time.Minute), true)
}

// holding makes a table whose lease outlasts the test.
func holding(t *testing.T, pid int, listeners ...string) *firewall.Table {
	var parsed []netip.AddrPort
	for _, listener := range listeners {
		parsed = append(parsed, netip.MustParseAddrPort(listener))
	}
	table, err := firewall.Create(safefile.Root{}, pid, "pghuge_test", parsed)
	rig.Must(t, err)
	rig.Must(t, table.Lease(time.Hour))
	return table
}

func TestTheTableHoldsOnlyNewConnectionsToItsListeners(t *testing.T) {
	rig.Real(t)
	far := rig.NewNetwork(t)
	fromFar := dialer(far.Dial)
	listener, err := net.Listen("tcp", ":7001")
	rig.Must(t, err)
	defer func() { _ = listener.Close() }()
	client, err := far.Dial(t.Context(), "tcp", hostPort(far.Server4, 7001))
	rig.Must(t, err)
	server, err := listener.Accept()
	rig.Must(t, err)

	table := holding(t, os.Getpid(), hostPort(far.Server4, 7001), "[::1]:7001", "0.0.0.0:7002", "[::]:7003")
	fromFar.wantHeld(t, far.Server4, 7001)
	fromHere.wantHeld(t, far.Server4, 7001)
	fromHere.wantHeld(t, "::1", 7001)
	fromFar.wantHeld(t, far.Server4, 7002)
	fromHere.wantHeld(t, "127.0.0.9", 7002)
	fromFar.wantHeld(t, far.Server6, 7003)

	// Other addresses, families and ports, and the same port on another host.
	fromHere.wantAnswer(t, "127.0.0.1", 7001)
	fromFar.wantAnswer(t, far.Server6, 7001)
	fromFar.wantAnswer(t, far.Server6, 7002)
	fromFar.wantAnswer(t, far.Server4, 7003)
	fromFar.wantAnswer(t, far.Server4, 7004)
	fromHere.wantAnswer(t, far.Client4, 7002)

	beyond := rig.NewNetwork(t)
	rig.Sh(t, `echo 1 >/proc/sys/net/ipv4/ip_forward; ip -n "$1" route add default via "$2"; ip -n "$3" route add default via "$4"`,
		far.Name, far.Server4, beyond.Name, beyond.Server4)
	defer rig.Sh(t, `echo 0 >/proc/sys/net/ipv4/ip_forward`)
	fromFar.wantAnswer(t, beyond.Client4, 7002)

	_, err = io.WriteString(client, "established")
	rig.Must(t, errors.Join(err, client.Close()))
	received, err := io.ReadAll(server)
	rig.Must(t, errors.Join(err, server.Close()))
	rig.Equal(t, "what an older connection has carried", string(received), "established")

	owner := &safefile.User{UID: 4242, GID: 4242}
	dialer(safefile.Root{}.As(owner).Dial).wantAnswer(t, "127.0.0.1", 7002)
	dialer(safefile.Root{}.As(owner).Dial).wantAnswer(t, "::1", 7001)
	rig.Must(t, table.Admit(owner.UID))
	fromHere.wantHeld(t, "127.0.0.1", 7002)
	rig.Must(t, table.Admit(0))
	fromHere.wantAnswer(t, "127.0.0.1", 7002)
	fromFar.wantHeld(t, far.Server4, 7002)

	rig.Must(t, table.Lease(time.Nanosecond))
	fromFar.wantAnswer(t, far.Server4, 7002)
	rig.Must(t, table.Delete())
	rig.Equal(t, "the rules that are left", rig.Ruleset(t), "")
}

func TestTheTableIsMadeInTheServersNetwork(t *testing.T) {
	rig.Real(t)
	far := rig.NewNetwork(t)
	c := rig.NewCluster(t)
	far.Do(func() { c.Start() })
	table := holding(t, c.PID(), "0.0.0.0:7001")
	fromHere.wantHeld(t, far.Client4, 7001)
	rig.Equal(t, "the rules of pghuge's own network", rig.Ruleset(t), "")
	rig.Must(t, table.Delete())
	fromHere.wantAnswer(t, far.Client4, 7001)
}

func TestTheTableAndTheHostsFirewallLeaveEachOtherAlone(t *testing.T) {
	rig.Real(t)
	far := rig.NewNetwork(t)
	fromFar := dialer(far.Dial)
	rig.EnableUfw(t, "7001")
	before := rig.Ruleset(t)
	rig.Equal(t, "ufw's rule", strings.Contains(before, "tcp dport 7001"), true)

	table := holding(t, os.Getpid(), "0.0.0.0:7001", hostPort(far.Server6, 7001), "127.0.0.1:7002")
	rig.Must(t, table.Admit(4242))
	fromFar.wantHeld(t, far.Server4, 7001)
	fromFar.wantHeld(t, far.Server6, 7001)
	rig.Must(t, table.Delete())
	rig.Equal(t, "the rules", rig.Ruleset(t), before)
	fromFar.wantAnswer(t, far.Server4, 7001)
	fromFar.wantHeld(t, far.Server4, 7002) // by ufw

	table = holding(t, os.Getpid(), "0.0.0.0:7001", hostPort(far.Server6, 7001))
	rig.Must(t, table.Admit(4242))
	rig.Firewall(t, "ufw reload; iptables-save >/dev/null; nft flush ruleset")
	rig.Must(t, table.Lease(time.Hour))
	fromFar.wantHeld(t, far.Server4, 7001)

	// A ruleset that was saved meanwhile loads later, as at the next boot, and brings no hold back.
	saved := t.TempDir() + "/nftables.conf"
	rig.Firewall(t, `nft add table inet theirs; nft list ruleset >"$1"`, saved)
	rig.Must(t, table.Delete())
	rig.Firewall(t, `nft flush ruleset; nft --file "$1"`, saved)
	rig.Equal(t, "the tables", rig.Firewall(t, "nft list tables"), "table inet theirs")
}
