package pgbouncer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/pgbouncer"
	"github.com/pghuge/pghuge/test/rig"
)

// pausedWhole asks in a way that changes nothing.
func pausedWhole(t *testing.T, p *rig.PgBouncer) bool {
	console, err := rig.Connect(t.Context(), p.Dir, p.Port, "pgbouncer")
	rig.Must(t, err)
	defer func() { _ = console.Close(t.Context()) }()
	return strings.Contains(fmt.Sprint(console.Exec(t.Context(), "PAUSE pgbouncer").Close()), "already")
}

func addToConfig(t *testing.T, p *rig.PgBouncer, lines ...string) {
	rig.Write(t, p.Dir+"/pgbouncer.ini", rig.Read(t, p.Dir+"/pgbouncer.ini")+strings.Join(lines, "\n")+"\n")
}

func TestALaterRunPutsBackOnlyTheSettingsThatNobodyElseHasChanged(t *testing.T) {
	h := newHost(t)
	p := h.start([]string{"shop"}, "min_pool_size = 5", "query_wait_timeout = 2.5", "query_timeout = 7")
	settings := p.Settings()
	pauses := h.recorded(h.pause())
	rig.Equal(t, "min_pool_size in the pause", p.Setting("min_pool_size"), "-1")
	h.resume(pgbouncer.Adopt(h.root, pauses))
	rig.Equal(t, "the settings", p.Settings(), settings)
	rig.Equal(t, "the whole being paused", pausedWhole(t, p), false)

	pauses = h.recorded(h.pause())
	p.Admin("SET min_pool_size = 0")
	p.Admin("SET server_login_retry = 4")
	h.resume(pgbouncer.Adopt(h.root, pauses))
	values := func() string {
		return fmt.Sprintln(p.Setting("min_pool_size"), p.Setting("server_login_retry"), p.Setting("query_timeout"))
	}
	rig.Equal(t, "the settings after SET", values(), "0 4 7\n")

	pauses = h.recorded(h.pause())
	addToConfig(t, p, "query_timeout = 9")
	p.Admin("RELOAD")
	h.resume(pgbouncer.Adopt(h.root, pauses))
	h.resume(pgbouncer.Adopt(h.root, pauses))
	rig.Equal(t, "the settings after RELOAD", values(), "5 15 9\n")
}

func TestASettingThatChangesBetweenTheRecordAndThePauseIsLeftAlone(t *testing.T) {
	h := newHost(t)
	p := h.start([]string{"shop"})
	hold, _ := h.search.Open(t.Context())
	hold.Prepare(t.Context(), time.Hour)
	p.Admin("SET query_wait_timeout = 30")
	hold.Pause(t.Context(), time.Minute)
	h.resume(hold)
	rig.Equal(t, "query_wait_timeout", p.Setting("query_wait_timeout"), "30")
}

func TestTheWholeIsPausedOnlyIfThatHoldsNobodyElse(t *testing.T) {
	for entry, want := range map[string]bool{"": true, "other = host=/nowhere": false, "* = host=/nowhere": false} {
		h := newHost(t)
		p := h.start([]string{"shop"})
		addToConfig(t, p, "[databases]", entry)
		p.Admin("RELOAD")
		hold := h.pause()
		rig.Equal(t, "the whole being paused beside "+entry, pausedWhole(t, p), want)
		h.resume(hold)
		rig.Equal(t, "the whole staying paused", pausedWhole(t, p), false)
	}
}

func TestSomeoneElsesPauseOfTheWholeStays(t *testing.T) {
	h := newHost(t)
	p := h.start([]string{"shop"})
	early, _ := h.search.Open(t.Context())
	early.Prepare(t.Context(), time.Hour)
	p.Admin("PAUSE")
	early.Pause(t.Context(), time.Minute)
	h.resume(early)
	h.resume(pgbouncer.Adopt(h.root, h.recorded(h.pause())))
	rig.Equal(t, "the whole being paused", pausedWhole(t, p), true)
}

// The file is not reloaded, since only the newest PgBouncers take these.
func TestTheTimeoutsOfDatabasesAndUsersAreReadFromTheFile(t *testing.T) {
	h := newHost(t)
	p := h.start([]string{"shop"})
	rig.Equal(t, "the drain without a limit", h.search.Look(t.Context()).Limit.Fit(5*time.Second), 5*time.Second)
	included := p.Dir + "/more.ini"
	addToConfig(t, p, "%include "+included)
	for lines, want := range map[string]time.Duration{
		"[databases]\nshop = host=x query_wait_timeout=6":                         6 * time.Second,
		"[databases]\n'shop' = query_wait_timeout = '9' host=x":                   9 * time.Second,
		"[databases]\nshop = connect_query='it''s query_wait_timeout=1'":          0,
		"[databases]\nshop = query_wait_timeout=0\n;shop = query_wait_timeout=1":  0,
		"[databases]\nother = query_wait_timeout=1\n* = query_wait_timeout=1":     0,
		"[users]\napp = query_timeout=8 transaction_timeout=4":                    4 * time.Second,
		"[users]\napp = idle_transaction_timeout=1\n%include " + included:         0,
		"[users]\napp = query_wait_timeout=1\nreports = query_wait_timeout=60000": time.Second,
	} {
		rig.Write(t, included, lines+"\n")
		limit := h.search.Look(t.Context()).Limit
		rig.Equal(t, "the limit of "+lines, limit.Timeout, want)
		rig.Equal(t, "its being too short", limit.TooShort(), want == time.Second)
	}
}
