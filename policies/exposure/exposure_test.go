package exposure

import (
	"errors"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

// Each case changes the published host: 96 CPUs, Linux 7.0, PostgreSQL 17, 120GB on small pages, 1,024 clients.
func TestVerdicts(t *testing.T) {
	type host struct {
		kernel.Platform
		*cluster.Cluster
	}
	running := func(release string, mode kernel.PreemptMode, source kernel.PreemptSource) func(*host) {
		return func(h *host) { h.Release, h.Preemption = release, kernel.Preemption{Mode: mode, Source: source} }
	}
	sized := func(b size.Bytes) func(*host) { return func(h *host) { h.Need.Bytes, h.Server.Segment.Length = b, b } }
	set := func(text string) func(*host) { return func(h *host) { testhost.Configure(h.Cluster, text) } }
	for name, c := range map[string]struct {
		change func(*host)
		want   Verdict
		reason string
	}{
		"as published": {func(*host) {}, Exposed,
			"122.6 GiB on small pages for up to 1024 connections on 96 CPUs, under lazy"},
		"on huge pages": {func(h *host) { h.Server.Huge = true }, Protected, "on huge pages"},
		"before its upgrade": {running("6.19.0", kernel.PreemptNone, kernel.FromConfig), ExposedAfterUpgrade,
			"none now"},
		"voluntary": {running("6.12.0", kernel.PreemptVoluntary, kernel.FromLog), ExposedAfterUpgrade,
			"voluntary now"},
		"an old, full kernel": {running("6.1.0", kernel.PreemptFull, kernel.FromDebugfs), Exposed, "under full"},
		"a vendor's 7.3 has none": {running("7.3.0", kernel.PreemptNone, kernel.FromLog), ExposedAfterUpgrade,
			"none now"},
		"7.0 was asked for none": {running("7.0.0", kernel.PreemptNone, kernel.FromCmdline), Undecided, "reject"},
		"6.12 was asked for none": {running("6.12.0", kernel.PreemptNone, kernel.FromCmdline), ExposedAfterUpgrade,
			"none now"},
		"no evidence of the mode": {running("7.0.0", "", ""), Undecided, "the preemption mode"},
		"8GB":                     {sized(8 * size.GB), Exposed, "8.0 GiB"},
		"just under 8GB":          {sized(8*size.GB - 1), LowRisk, "under 8GB"},
		"about to grow":           {func(h *host) { h.Server.Segment.Length = size.GB }, Exposed, "122.6 GiB"},
		"about to shrink":         {func(h *host) { h.Need.Bytes = size.GB }, Exposed, "122.6 GiB"},
		"16 CPUs":                 {func(h *host) { h.CPUs = 16 }, Exposed, "16 CPUs"},
		"15 CPUs":                 {func(h *host) { h.CPUs = 15 }, LowRisk, "fewer than 16 CPUs"},
		"CPUs unseen":             {func(h *host) { h.CPUs = 0 }, Undecided, "number of CPUs"},
		"small, mode unseen":      {func(h *host) { h.CPUs, h.Preemption = 2, kernel.Preemption{} }, LowRisk, "CPUs"},
		"two connections a CPU":   {set("max_connections = 192"), Exposed, "192 connections"},
		"behind a pooler":         {set(""), LowRisk, "max_connections = 100"},
		"PostgreSQL 18":           {func(h *host) { h.Version = 18 }, Exposed, ""},
		"PostgreSQL 19":           {func(h *host) { h.Version = 19 }, LowRisk, "freelist"},
		"on, restart owed":        {set("max_connections = 1024\nhuge_pages = on"), Exposed, ""},
		"stopped on try":          {func(h *host) { h.Server = nil }, Exposed, ""},
		"stopped on on": {func(h *host) { h.Server = nil; set("huge_pages = on")(h) }, Protected,
			"or not at all"},
		"closed to this user": {func(h *host) {
			h.ConfigErr, h.Server.Segment = errors.New("denied"), cluster.Segment{}
		},
			Undecided, "shared memory or its max_connections"},
	} {
		t.Run(name, func(t *testing.T) {
			h := &host{kernel.Platform{CPUs: 96}, testhost.NewCluster("published", 62758)}
			running("7.0.0", kernel.PreemptLazy, kernel.FromDebugfs)(h)
			set("max_connections = 1024")(h)
			c.change(h)
			if got := Judge(h.Platform, h.Cluster); got.Verdict != c.want || !strings.Contains(got.Reason, c.reason) {
				t.Errorf("the verdict is %s (%s), want %s, mentioning %q", got.Verdict, got.Reason, c.want, c.reason)
			}
		})
	}
}
