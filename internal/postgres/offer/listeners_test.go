package offer

import (
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
)

func TestAHandshakeThatIsOnlySlowIsNoLoss(t *testing.T) {
	for name, test := range map[string]struct {
		// answer is all that the server says to the request for TLS.
		answer string
		want   status
	}{
		"silent":                  {"", unseen},
		"silent in the handshake": {"S", unseen},
		"declining":               {"N", gone},
		"broken":                  {"Sthis is no TLS record", absent},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = listener.Close() }()
			go func() {
				if conn, err := listener.Accept(); err == nil {
					_, _ = io.WriteString(conn, test.answer)
					_, _ = io.Copy(io.Discard, conn)
					_ = conn.Close()
				}
			}()
			l := look{Cluster: &cluster.Cluster{}}
			if got := l.tryTLS(t.Context(), netip.MustParseAddrPort(listener.Addr().String())); got.status != test.want {
				t.Errorf("got %+v, want the status %d", got, test.want)
			}
		})
	}
}
