package postmaster

import (
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
)

func TestOnlyATitleWithAPeerIsAConnection(t *testing.T) {
	for title, want := range map[string]bool{
		"postgres: alice shop [local] idle":                    true,
		"postgres: 17/main: alice shop 10.0.0.5(51234) SELECT": true,
		"postgres: alice shop ::1(40000) idle in transaction":  true,
		"postgres: 17/main: checkpointer ":                     false,
		"postgres: parallel worker for PID 812":                false,
		"/usr/lib/postgresql/17/bin/postgres -D /srv/a(1)":     false,
	} {
		if peerInTitle.MatchString(title) != want {
			t.Errorf("%q: want %v", title, want)
		}
	}
}

const readyPidFile = "812\n/data\n1700000000\n5432\n/run/postgresql\n*\n  5432001    32768\nready   \n"

func TestPidFileAtEachStageOfAStart(t *testing.T) {
	began := time.Unix(1700000000, 0)
	for content, want := range map[string]cluster.Server{
		"":                               {},
		"garbage":                        {},
		"812\n/data\n1700000000\n5432\n": {PID: 812, Phase: cluster.Starting, Started: began, Port: 5432},
		readyPidFile: {PID: 812, Phase: "ready", Started: began, Port: 5432,
			Socket: "/run/postgresql"},
		"812\n/data\n\n\n\n*\n\nstandby ":   {PID: 812, Phase: "standby", Socket: "localhost"},
		"812\n/data\n\n\n\n10.0.0.1\n":      {PID: 812, Phase: cluster.Starting, Socket: "10.0.0.1"},
		"812\n/data\n\n\n\n::1\n\nstopping": {PID: 812, Phase: cluster.Stopping, Socket: "::1"},
	} {
		got := parsePidFile(content)
		if got != want || got.Ready() != (want.Phase == "ready" || want.Phase == "standby") {
			t.Errorf("%q:\n got %+v\nwant %+v", content, got, want)
		}
	}
}

// FuzzPidFile reads a file that the cluster's owner can forge.
func FuzzPidFile(f *testing.F) {
	f.Add(readyPidFile)
	f.Fuzz(func(t *testing.T, text string) {
		s := parsePidFile(text)
		if s.PID != 0 && s.Phase == "" || s.Ready() && strings.Count(text, "\n") < 7 {
			t.Errorf("the pid file gives %+v", s)
		}
	})
}
