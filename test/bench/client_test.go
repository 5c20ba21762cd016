package bench

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// beat is the client's pause after a commit and after a failure, and so the resolution of an outage.
const beat = 5 * time.Millisecond

// client commits again and again, and reconnects at once. It speaks the
// protocol itself, since starting psql would take a good part of a short outage.
type client struct {
	commits atomic.Int64
	// stop returns the longest time between two commits.
	stop func() time.Duration
}

// watch commits on whichever of the clusters takes writes.
func watch(b *testing.B, clusters ...*rig.Cluster) *client {
	ctx, cancel := context.WithCancel(b.Context())
	var group sync.WaitGroup
	var last time.Time
	var longest time.Duration
	watcher := &client{stop: func() time.Duration {
		cancel()
		group.Wait()
		return longest
	}}
	group.Go(func() {
		for try := 0; ctx.Err() == nil; try++ {
			time.Sleep(beat)
			session(ctx, fmt.Sprint("/run/postgresql/.s.PGSQL.", clusters[try%len(clusters)].Port), func() {
				if watcher.commits.Add(1) > 1 {
					longest = max(longest, time.Since(last))
				}
				last = time.Now()
			})
		}
	})
	return watcher
}

// awaitCommit waits for two commits, of which the second has surely begun after the call.
func (c *client) awaitCommit(b *testing.B) {
	seen := c.commits.Load()
	rig.Await(b, "the client commits", func() bool { return c.commits.Load() >= seen+2 })
}

// session lasts until the first error.
func session(ctx context.Context, socket string, committed func()) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	replies := bufio.NewReader(conn)
	exchange := func(kind, body string) error {
		if _, err := conn.Write(append(binary.BigEndian.AppendUint32([]byte(kind), uint32(len(body)+4)),
			body...)); err != nil {
			return err
		}
		return untilReady(replies)
	}
	const version3 = "\x00\x03\x00\x00"
	if exchange("", version3+"user\x00postgres\x00\x00") != nil {
		return
	}
	for ; ctx.Err() == nil && exchange("Q", "update heartbeat set beats = beats + 1\x00") == nil; time.Sleep(beat) {
		committed()
	}
}

// untilReady skips the server's messages up to ReadyForQuery.
func untilReady(replies *bufio.Reader) error {
	for {
		var head struct {
			Kind   byte
			Length int32
		}
		if err := binary.Read(replies, binary.BigEndian, &head); err != nil {
			return err
		}
		if head.Kind == 'E' {
			return errors.New("the server reported an error")
		}
		if _, err := replies.Discard(int(head.Length) - 4); err != nil || head.Kind == 'Z' {
			return err
		}
	}
}
