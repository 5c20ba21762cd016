package pgcontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
)

// ReadBody is the body of a cluster's file, from its own pg_controldata if the layout is not one that we know.
// It is zero, with no error, if the file itself cannot be read.
func ReadBody(ctx context.Context, h machine.Host, i cluster.Instance) (Body, error) {
	if file := Read(h, i); !file.Foreign {
		return file.Body, nil
	}
	return askProgram(ctx, h, i)
}

// Settings is what pg_control keeps of the settings, by their names: a primary's own at its last start,
// and a standby's primary's. It is empty if the file cannot be read.
func Settings(ctx context.Context, h machine.Host, i cluster.Instance) map[string]string {
	b, _ := ReadBody(ctx, h, i)
	if !b.Known() {
		return nil
	}
	onOff := map[bool]string{true: "on", false: "off"}
	settings := map[string]string{
		"wal_level":     map[uint32]string{0: "minimal", 1: "replica", 2: "logical"}[b.WALLevel],
		"wal_log_hints": onOff[b.WALLogHints], "track_commit_timestamp": onOff[b.TrackCommitTimestamp],
	}
	for name, value := range b.Limits() {
		settings[name] = fmt.Sprint(value)
	}
	return settings
}

// askProgram is for a later version, or a fork, whose layout only its own pg_controldata knows.
func askProgram(ctx context.Context, h machine.Host, i cluster.Instance) (Body, error) {
	result, err := h.Run.Run(ctx, i.Command("pg_controldata", i.DataDir))
	if err != nil {
		return Body{}, result.Explain(err)
	}
	// After this warning it prints whatever lies where it expects the fields, and exits 0.
	if strings.Contains(result.Stdout+result.Stderr, "does not match") {
		return Body{}, errors.New("pg_controldata does not trust the file")
	}
	return parseReport(result.Stdout)
}

func parseReport(text string) (Body, error) {
	r := report{values: map[string]string{}}
	for line := range strings.Lines(text) {
		label, value, _ := strings.Cut(line, ":")
		r.values[label] = strings.TrimSpace(value)
	}
	body := Body{
		State: r.oneOf("Database cluster state", "starting up", "shut down", "shut down in recovery", "shutting down",
			"in crash recovery", "in archive recovery", "in production"),
		Checkpoint:           r.position("Latest checkpoint location"),
		Redo:                 r.position("Latest checkpoint's REDO location"),
		Timeline:             r.number("Latest checkpoint's TimeLineID"),
		Consistent:           r.position("Minimum recovery ending location"),
		ConsistentTimeline:   r.number("Min recovery ending loc's timeline"),
		WALLevel:             r.oneOf("wal_level setting", "minimal", "replica", "logical"),
		WALLogHints:          r.oneOf("wal_log_hints setting", "off", "on") == 1,
		MaxConnections:       int32(r.number("max_connections setting")),
		MaxWorkers:           int32(r.number("max_worker_processes setting")),
		MaxWALSenders:        int32(r.number("max_wal_senders setting")),
		MaxPrepared:          int32(r.number("max_prepared_xacts setting")),
		MaxLocks:             int32(r.number("max_locks_per_xact setting")),
		TrackCommitTimestamp: r.oneOf("track_commit_timestamp setting", "off", "on") == 1,
		FloatFormat:          floatFormat,
	}
	if r.missing != "" {
		return Body{}, fmt.Errorf("pg_controldata prints no %q that pghuge understands", r.missing)
	}
	return body, nil
}

// report is what pg_controldata has printed, by label, and the first label that was wanted and could not be read.
type report struct {
	values  map[string]string
	missing string
}

func (r *report) note(label string, understood bool) {
	if !understood {
		r.missing = cmp.Or(r.missing, label)
	}
}

func (r *report) oneOf(label string, words ...string) uint32 {
	index := slices.Index(words, r.values[label])
	r.note(label, index >= 0)
	return uint32(index)
}

func (r *report) number(label string) uint32 {
	n, err := strconv.ParseUint(r.values[label], 10, 32)
	r.note(label, err == nil)
	return uint32(n)
}

func (r *report) position(label string) LSN {
	lsn, ok := ParseLSN(r.values[label])
	r.note(label, ok)
	return lsn
}
