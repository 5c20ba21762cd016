package pgbouncer_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/test/rig"
)

// host has real PgBouncers. They have no clients, so a socket of the test's own can stand for the server's.
type host struct {
	t      *testing.T
	root   safefile.Root
	dir    string
	search pgbouncer.Search
}

func newHost(t *testing.T) *host {
	if os.Geteuid() != 0 {
		rig.Lacks(t, "root")
	}
	dir, err := os.MkdirTemp("", "pgbouncer") //nolint:usetesting // the path of t.TempDir is too long for a socket
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, os.RemoveAll(dir)) })
	rig.Must(t, os.Chmod(dir, 0o755))
	h := &host{t: t, dir: dir}
	h.listen(".s.PGSQL.5432")
	h.search = pgbouncer.Search{Root: h.root, Postmaster: os.Getpid()}
	return h
}

func (h *host) listen(name string) net.Listener {
	listener, err := net.Listen("unix", h.dir+"/"+name)
	rig.Must(h.t, err)
	h.t.Cleanup(func() { _ = listener.Close() })
	rig.Must(h.t, os.Chmod(h.dir+"/"+name, 0o777))
	return listener
}

// start runs a PgBouncer in which each name leads to the server.
func (h *host) start(names []string, settings ...string) *rig.PgBouncer {
	var entries []string
	for _, name := range names {
		entries = append(entries, fmt.Sprintf("%s = host=%s port=5432", name, h.dir))
	}
	p := rig.StartPgBouncerIn(h.t, h.dir, "nobody", entries, settings...)
	h.search.PIDs = append(h.search.PIDs, p.Process.Pid)
	return p
}

func (h *host) pause() *pgbouncer.Hold {
	h.t.Helper()
	hold, unreachable := h.search.Open(h.t.Context())
	h.t.Cleanup(hold.Close)
	rig.Equal(h.t, "what cannot be held", fmt.Sprint(unreachable), "[]")
	hold.Prepare(h.t.Context(), time.Hour)
	_, errs := hold.Pause(h.t.Context(), time.Minute)
	rig.Equal(h.t, "the errors of the pause", fmt.Sprint(errs), "[]")
	return hold
}

func (h *host) resume(hold *pgbouncer.Hold) {
	h.t.Helper()
	_, errs := hold.Resume(h.t.Context())
	rig.Equal(h.t, "the errors of the resume", fmt.Sprint(errs), "[]")
	rig.Equal(h.t, "the pauses that are left", len(hold.Pauses()), 0)
}

// recorded ends a hold as a kill does, and returns what a later run reads of it.
func (h *host) recorded(hold *pgbouncer.Hold) (pauses []pgbouncer.Pause) {
	hold.Close()
	record := stored.Marshal(hold.Pauses())
	rig.Must(h.t, stored.Unmarshal(record, &pauses))
	return pauses
}

// relay stands between pghuge and a console. alter may change what pghuge sends, or return nil to drop the session.
func (h *host) relay(socket string, alter func(sent []byte) []byte) string {
	listener := h.listen("relay")
	serve := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		console, err := h.root.As(&safefile.User{UID: 65534, GID: 65534}).Dial(h.t.Context(), "unix", socket)
		if err != nil {
			return
		}
		defer func() { _ = console.Close() }()
		go func() { _, _ = io.Copy(client, console) }()
		buffer := make([]byte, 1<<20)
		for {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			altered := alter(buffer[:n])
			if altered == nil {
				return
			}
			_, _ = console.Write(altered)
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func tenants(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("tenant_%05d", i))
	}
	return names
}

// longTenants have the longest names that PostgreSQL allows.
func longTenants(count int) (names []string) {
	for _, name := range tenants(count) {
		names = append(names, name+strings.Repeat("X", 63-len(name)))
	}
	return names
}

func countPaused(p *rig.PgBouncer) int { return len(strings.Fields(p.Paused())) }

// pausedOf asks about each name, since SHOW DATABASES leaves out the idle databases of a fallback entry.
// It resumes those that it finds paused.
func pausedOf(t *testing.T, p *rig.PgBouncer, names []string) (paused []string) {
	console, err := rig.Connect(t.Context(), p.Dir, p.Port, "pgbouncer")
	rig.Must(t, err)
	defer func() { _ = console.Close(t.Context()) }()
	for _, name := range names {
		err := console.Exec(t.Context(), `RESUME "`+strings.ReplaceAll(name, `"`, `""`)+`"`).Close()
		if err == nil {
			paused = append(paused, name)
		} else if text := err.Error(); !strings.Contains(text, "is not paused") && !strings.Contains(text, "no such database") {
			t.Fatal(err) // autodb_idle_timeout drops only what is not paused
		}
	}
	return paused
}

func awaitUnlisted(t *testing.T, p *rig.PgBouncer) {
	rig.Await(t, "only the console is listed", func() bool { return len(p.Admin("SHOW DATABASES")) == 1 })
}

func TestAnyNumberOfDatabasesIsHeldAndResumed(t *testing.T) {
	for name, names := range map[string][]string{
		"hundreds": tenants(300), "over ten thousand": tenants(10_500), "long names": longTenants(1000),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			first := h.start(names)
			second := h.start(names[:300])
			hold := h.pause()
			rig.Equal(t, "the first one's pauses", countPaused(first), len(names))
			rig.Equal(t, "the second one's pauses", countPaused(second), 300)
			h.resume(hold)
			rig.Equal(t, "the pauses", countPaused(first)+countPaused(second), 0)
			log := rig.Read(t, first.Dir+"/log")
			rig.Equal(t, "the console having been dropped", strings.Contains(log, "incomplete pkt"), false)
		})
	}
}

func TestASmallPacketBufferHoldsNothingUp(t *testing.T) {
	h := newHost(t)
	p := h.start(longTenants(300), "pkt_buf = 256")
	hold := h.pause()
	rig.Equal(t, "the pauses", countPaused(p), 300)
	h.resume(hold)
	rig.Equal(t, "the pauses", countPaused(p), 0)
}

func TestTheIdleDatabasesOfAFallbackEntryAreHeldAndResumedByALaterRun(t *testing.T) {
	h := newHost(t)
	p := h.start([]string{"*"}, "autodb_idle_timeout = 1")
	odd := []string{`we"ird; RESUME`, "two\nlines", "Zürich", "latin1_\xfc", "UPPER", " "}
	names := slices.Concat(tenants(3000), odd)
	h.search.Databases = append([]string{"*", "theirs"}, names...)
	p.Admin("PAUSE theirs")
	awaitUnlisted(t, p)

	hold := h.pause()
	rig.Equal(t, "the databases held", len(pausedOf(t, p, names)), len(names))
	h.resume(hold)

	pauses := h.recorded(h.pause())
	awaitUnlisted(t, p)
	h.resume(pgbouncer.Adopt(h.root, pauses))
	rig.Equal(t, "what is paused", fmt.Sprint(pausedOf(t, p, append(names, "theirs"))), "[theirs]")
}

func TestAFallbackEntryToAnotherServerIsLeftAlone(t *testing.T) {
	h := newHost(t)
	p := h.start([]string{"shop"})
	rig.Write(t, p.Dir+"/pgbouncer.ini", rig.Read(t, p.Dir+"/pgbouncer.ini")+"[databases]\n* = host=/nowhere\n")
	p.Admin("RELOAD")
	h.search.Databases = tenants(3000)
	rig.Equal(t, "the databases held", fmt.Sprint(h.pause().Pauses()[0].Databases), "[shop]")
	asked := strings.Count(rig.Read(t, p.Dir+"/log"), "RECONNECT")
	rig.Equal(t, "every database having been asked for", asked >= 3000, false)
}

func TestANameThatTheConsoleCannotTakeIsReportedAndTheOthersAreHeld(t *testing.T) {
	h := newHost(t)
	long := strings.Repeat("a-", 31)
	p := h.start([]string{"shop", long, "*"})
	h.search.Databases = []string{long[1:] + "b", "idle"}
	hold, unreachable := h.search.Open(t.Context())
	rig.Equal(t, "the name being reported", strings.Contains(fmt.Sprint(unreachable), long+", "+long[1:]+"b"), true)
	_, errs := hold.Pause(t.Context(), time.Minute)
	rig.Equal(t, "the errors", len(errs), 0)
	rig.Equal(t, "what is paused", fmt.Sprint(pausedOf(t, p, []string{"shop", "idle"})), "[shop idle]")
	h.resume(hold)
}

func TestADatabaseThatAReloadRemovesIsNotWaitedFor(t *testing.T) {
	h := newHost(t)
	p := h.start(tenants(500))
	hold := h.pause()
	rig.Sh(t, `sed -i /^tenant_001/d "$1"`, p.Dir+"/pgbouncer.ini")
	p.Admin("RELOAD")
	rig.Equal(t, "the pauses", countPaused(p), 400)
	h.resume(hold)
	rig.Equal(t, "the pauses", countPaused(p), 0)
}

func TestAResumeGoesOnAfterEachDropOfTheConsole(t *testing.T) {
	h := newHost(t)
	p := h.start(tenants(1000))
	pauses := h.recorded(h.pause())
	var writes atomic.Int32
	pauses[0].Socket = h.relay(pauses[0].Socket, func(sent []byte) []byte {
		if slices.Contains([]int32{2, 6, 7, 9, 20}, writes.Add(1)) {
			return nil
		}
		return sent
	})
	h.resume(pgbouncer.Adopt(h.root, pauses))
	rig.Equal(t, "the pauses", countPaused(p), 0)
}

func TestOnlyWhatStaysPausedIsLeftForTheNextRun(t *testing.T) {
	// Each stands in for RESUME. PgBouncer refuses the first, and reports success for the second, which resumes nothing.
	for _, command := range []string{"REFUSE", "ENABLE"} {
		t.Run(command, func(t *testing.T) {
			h := newHost(t)
			p := h.start(tenants(500))
			pauses := h.recorded(h.pause())
			var cured atomic.Bool
			pauses[0].Socket = h.relay(pauses[0].Socket, func(sent []byte) []byte {
				if cured.Load() {
					return sent
				}
				return bytes.ReplaceAll(sent, []byte(`RESUME "tenant_00123"`), []byte(command+` "tenant_00123"`))
			})
			hold := pgbouncer.Adopt(h.root, pauses)
			_, errs := hold.Resume(t.Context())
			rig.Equal(t, "the error naming it", strings.HasPrefix(fmt.Sprint(errs), "[tenant_00123 in PgBouncer"), true)
			rig.Equal(t, "what is paused", p.Paused(), "tenant_00123")
			pauses = h.recorded(hold)
			rig.Equal(t, "what is recorded", fmt.Sprint(pauses[0].Databases), "[tenant_00123]")

			cured.Store(true)
			h.resume(pgbouncer.Adopt(h.root, pauses))
			rig.Equal(t, "what is paused", p.Paused(), "")
		})
	}
}

// An earlier release recorded every name however many it had resumed, and lost the bytes that are not UTF-8.
func TestTheRecordOfAnEarlierReleaseIsResumed(t *testing.T) {
	h := newHost(t)
	p := h.start(append(tenants(3000), "*"))
	h.search.Databases = []string{"latin1_\xfc"}
	hold := h.pause()
	hold.Close()
	// A client keeps its database of the fallback entry listed.
	go func() { _, _ = rig.Connect(t.Context(), p.Dir, p.Port, "latin1_\xfc") }()
	rig.Await(t, "the client is there", func() bool { return len(p.Admin("SHOW POOLS")) > 1 })
	process := hold.Pauses()[0].Process
	names := stored.Marshal(append(tenants(3000), "latin1_\xfc", strings.Repeat("a-", 31)))
	user := stored.Marshal(process.User)
	var pause pgbouncer.Pause
	rig.Must(t, stored.Unmarshal(fmt.Appendf(nil, `{"pid":%d,"started":%q,"user":%s,"socket":%q,"databases":%s}`,
		process.PID, process.Started, user, process.Socket, names), &pause))
	pausedOf(t, p, tenants(2468))
	h.resume(pgbouncer.Adopt(h.root, []pgbouncer.Pause{pause}))
	rig.Equal(t, "what is paused", p.Paused(), "")
	rig.Equal(t, "the odd name's pauses", len(pausedOf(t, p, h.search.Databases)), 0)
}

func TestASocketThatLeadsToAnotherPgBouncerByNowResumesNothing(t *testing.T) {
	h := newHost(t)
	h.start([]string{"shop"})
	other := h.start([]string{"shop"})
	pauses := h.recorded(h.pause())
	pauses[0].Socket = pauses[1].Socket
	hold := pgbouncer.Adopt(h.root, pauses[:1])
	_, errs := hold.Resume(t.Context())
	rig.Equal(t, "the error saying so", strings.Contains(fmt.Sprint(errs), "leads to process"), true)
	rig.Equal(t, "the pauses that are left", len(hold.Pauses()), 1)
	rig.Equal(t, "the other one's pause", other.Paused(), "shop")
}

func TestThePausesOfAPgBouncerThatHasEndedAreGone(t *testing.T) {
	h := newHost(t)
	p := h.start([]string{"shop"})
	hold := h.pause()
	rig.Must(t, p.Process.Kill())
	h.resume(hold)
}
