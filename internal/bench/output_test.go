package bench

import (
	"strings"
	"testing"
)

const (
	summary13 = "latency average = 0.250 ms\ntps = 7990.100000 (including connections establishing)\n" +
		"tps = 8000.500000 (excluding connections establishing)\n"
	summary15 = "latency average = 0.250 ms\ninitial connection time = 4.100 ms\n" +
		"tps = 8000.500000 (without initial connection time)\n"
	pidFile = "812\n/data\n1700000000\n5432\n/data\n\n  1587   294920\nready   \n"
)

func TestTheSummaryLeavesOutTheTimeToConnect(t *testing.T) {
	for _, output := range []string{summary13, summary15} {
		if tps, latency, err := parseSummary(output); tps != 8000.5 || latency != 0.25 || err != nil {
			t.Errorf("got %v, %v, %v from\n%s", tps, latency, err, output)
		}
	}
	_, _, err := parseSummary("number of transactions actually processed: 0\n")
	wantError(t, err, "no finished transaction")
}

func TestVersions(t *testing.T) {
	for output, want := range map[string]Version{
		"postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)\n": {15, "15.18"},
		"postgres (PostgreSQL) 19beta1\n":                        {19, "19beta1"},
		"usage":                                                  {},
	} {
		if got, _ := parseVersion(output); got != want {
			t.Errorf("%q gives %v", output, got)
		}
	}
}

func TestTheInterlockIsOnTheSeventhLine(t *testing.T) {
	if id, ok := interlockID(pidFile); id != 294920 || !ok {
		t.Errorf("got %d, %v", id, ok)
	}
	if id, ok := interlockID("812\n/data\n1700000000\n5432\n/data\n\n"); ok {
		t.Errorf("got %d from a server that has no segment yet", id)
	}
}

func FuzzProgramOutput(f *testing.F) {
	for _, seed := range []string{summary13, summary15, pidFile, "postgres (PostgreSQL) 17.2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if tps, latency, err := parseSummary(text); err == nil && !(tps > 0 && latency > 0) {
			t.Errorf("accepted %v TPS at %v ms", tps, latency)
		}
		if version, ok := parseVersion(text); ok && !strings.Contains(text, version.Full) {
			t.Errorf("made up %v", version)
		}
		if id, ok := interlockID(text); ok && id < 0 {
			t.Errorf("accepted the id %d", id)
		}
	})
}
