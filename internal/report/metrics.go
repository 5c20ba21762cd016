package report

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// exposition is Prometheus's text format in the making, which wants the samples of a metric together.
type exposition struct {
	names []string
	lines map[string][]string
	seen  map[string]bool
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// gauge adds a sample. Its labels are names and values in turn.
func (e *exposition) gauge(name, help string, value int64, labels ...string) {
	if name = "pghuge_" + name; e.lines[name] == nil {
		e.names = append(e.names, name)
		e.lines[name] = []string{"# HELP " + name + " " + help, "# TYPE " + name + " gauge"}
	}
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscapes.Replace(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
	}
	series := name + " "
	if pairs != nil {
		series = name + "{" + strings.Join(pairs, ",") + "} "
	}
	// node_exporter rejects a series that it gets twice.
	if !e.seen[series] {
		e.lines[name] = append(e.lines[name], series+strconv.FormatInt(value, 10))
		e.seen[series] = true
	}
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// Metrics is check's result for node_exporter's textfile collector. A value that could not be read has no sample.
func (result Result) Metrics(now time.Time) string {
	r := result.document()
	e := &exposition{lines: map[string][]string{}, seen: map[string]bool{}}
	e.gauge("check_state", "Result of pghuge check: 0 ok, 1 warning, 2 critical, 3 unknown.", int64(result.Check.Health))
	e.gauge("check_timestamp_seconds", "When pghuge check ran.", now.Unix())
	for _, c := range r.Clusters {
		e.cluster(c)
	}
	for _, p := range r.Pools {
		pageSize := p.PageSize.String()
		e.gauge("pool_pages", "Persistent pages in the pool.", int64(p.Current), "page_size", pageSize)
		e.gauge("pool_in_use_pages", "Pages that mappings have touched or been promised.", int64(p.InUse), "page_size",
			pageSize)
		e.gauge("pool_on_demand_pages", "Pages that the kernel may add on demand.", int64(p.OnDemand), "page_size", pageSize)
		e.gauge("pool_target_pages", "Pages that the pool should have.", int64(p.Target), "page_size", pageSize)
	}
	for _, f := range r.Findings {
		var cluster string
		if f.Cluster != nil {
			cluster = *f.Cluster
		}
		e.gauge("finding", "A finding of pghuge check.", 1, "id", string(f.ID), "severity", string(f.Severity), "name",
			cluster)
	}
	var text strings.Builder
	for _, name := range e.names {
		text.WriteString(strings.Join(e.lines[name], "\n") + "\n")
	}
	return text.String()
}

// cluster labels by "name", because many installations put a "cluster" label of their own on every series.
func (e *exposition) cluster(c jsonCluster) {
	gauge := func(name, help string, value int64, labels ...string) {
		e.gauge("cluster_"+name, help, value, append([]string{"name", c.Name, "data_dir", c.DataDir}, labels...)...)
	}
	gauge("running", "Whether the cluster runs.", bit(c.PID != nil))
	gauge("restart_pending", "Whether a restart is scheduled, or pending for its pages.", bit(c.RestartPending))
	gauge("verdict", "Its exposure to the preemption regression.", 1, "verdict", string(c.Verdict))
	if c.RestartNeeded != nil {
		gauge("restart_needed", "Whether a setting, a program or a library waits for a restart.", bit(*c.RestartNeeded))
	}
	if c.OnHugePages != nil {
		gauge("on_huge_pages", "Whether its shared memory is on huge pages.", bit(*c.OnHugePages))
	}
	if c.PageSizeActual != nil {
		gauge("page_size_bytes", "Size of the pages that it runs on.", int64(*c.PageSizeActual))
	}
	if c.SharedMemory != nil && c.Sizing == "exact" {
		gauge("shared_memory_bytes", "Shared memory that its next start needs.", int64(*c.SharedMemory))
	}
	for _, event := range events {
		if fails := c.WouldFail[event]; fails != nil {
			gauge("would_fail", "Whether it would stay down after the event.", bit(*fails), "event", string(event))
		}
	}
}
