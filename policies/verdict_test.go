package policies

import (
	"errors"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/postgres"
	"github.com/pghuge/pghuge/internal/size"
)

// Each case changes the published host: 96 CPUs, Linux 7.0, PostgreSQL 17, 120GB on small pages, 1,024 clients.
func TestVerdicts(t *testing.T) {
	type host struct {
		kernel.Platform
		*postgres.Cluster
	}
	running := func(release string, mode kernel.PreemptMode, source kernel.PreemptSource) func(*host) {
		return func(h *host) { h.Release, h.Preemption = release, kernel.Preemption{Mode: mode, Source: source} }
	}
	sized := func(b size.Bytes) func(*host) { return func(h *host) { h.Need.Bytes, h.Server.Segment.Length = b, b } }
	set := func(text string) func(*host) { return func(h *host) { configure(h.Cluster, text) } }
	for name, c := range map[string]struct {
		change func(*host)
		want   Verdict
		reason string
	}{
		"as published": {func(*host) {}, exposed,
			"122.6 GiB on small pages for up to 1024 connections on 96 CPUs, under lazy"},
		"on huge pages": {func(h *host) { h.Server.Huge = true }, protected, "on huge pages"},
		"before its upgrade": {running("6.19.0", kernel.PreemptNone, kernel.FromConfig), exposedAfterUpgrade,
			"none now"},
		"voluntary": {running("6.12.0", kernel.PreemptVoluntary, kernel.FromLog), exposedAfterUpgrade,
			"voluntary now"},
		"an old, full kernel": {running("6.1.0", kernel.PreemptFull, kernel.FromDebugfs), exposed, "under full"},
		"a vendor's 7.3 has none": {running("7.3.0", kernel.PreemptNone, kernel.FromLog), exposedAfterUpgrade,
			"none now"},
		"7.0 was asked for none": {running("7.0.0", kernel.PreemptNone, kernel.FromCmdline), undecided, "reject"},
		"6.12 was asked for none": {running("6.12.0", kernel.PreemptNone, kernel.FromCmdline), exposedAfterUpgrade,
			"none now"},
		"no evidence of the mode": {running("7.0.0", "", ""), undecided, "the preemption mode"},
		"8GB":                     {sized(8 * size.GB), exposed, "8.0 GiB"},
		"just under 8GB":          {sized(8*size.GB - 1), lowRisk, "under 8GB"},
		"about to grow":           {func(h *host) { h.Server.Segment.Length = size.GB }, exposed, "122.6 GiB"},
		"about to shrink":         {func(h *host) { h.Need.Bytes = size.GB }, exposed, "122.6 GiB"},
		"16 CPUs":                 {func(h *host) { h.CPUs = 16 }, exposed, "16 CPUs"},
		"15 CPUs":                 {func(h *host) { h.CPUs = 15 }, lowRisk, "fewer than 16 CPUs"},
		"CPUs unseen":             {func(h *host) { h.CPUs = 0 }, undecided, "number of CPUs"},
		"small, mode unseen":      {func(h *host) { h.CPUs, h.Preemption = 2, kernel.Preemption{} }, lowRisk, "CPUs"},
		"two connections a CPU":   {set("max_connections = 192"), exposed, "192 connections"},
		"behind a pooler":         {set(""), lowRisk, "max_connections = 100"},
		"PostgreSQL 18":           {func(h *host) { h.Version = 18 }, exposed, ""},
		"PostgreSQL 19":           {func(h *host) { h.Version = 19 }, lowRisk, "freelist"},
		"on, restart owed":        {set("max_connections = 1024\nhuge_pages = on"), exposed, ""},
		"stopped on try":          {func(h *host) { h.Server = nil }, exposed, ""},
		"stopped on on": {func(h *host) { h.Server = nil; set("huge_pages = on")(h) }, protected,
			"or not at all"},
		"closed to this user": {func(h *host) {
			h.ConfigErr, h.Server.Segment = errors.New("denied"), postgres.Segment{}
		},
			undecided, "shared memory or its max_connections"},
	} {
		t.Run(name, func(t *testing.T) {
			h := &host{kernel.Platform{CPUs: 96}, newModel().addCluster("published", 62758)}
			running("7.0.0", kernel.PreemptLazy, kernel.FromDebugfs)(h)
			set("max_connections = 1024")(h)
			c.change(h)
			if got := Judge(h.Platform, h.Cluster); got.Verdict != c.want || !strings.Contains(got.Reason, c.reason) {
				t.Errorf("the verdict is %s (%s), want %s, mentioning %q", got.Verdict, got.Reason, c.want, c.reason)
			}
		})
	}
}

func TestFootprintsOf120GB(t *testing.T) {
	need := postgres.Need{Buffers: 120 * size.GB, Bytes: 122*size.GB + size.MB}
	for _, want := range []Footprint{
		{4096, 31_457_280, 31_981_824, 0, 1024 * (244*size.MB + 4*size.KB)},
		{twoMB, 61_440, 62_465, size.MB, 1024 * 492 * size.KB},
		{oneGB, 120, 123, 1023 * size.MB, 1024 * 4 * size.KB},
	} {
		if got := Weigh(need, want.PageSize, 1024); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
