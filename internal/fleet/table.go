package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
)

// What a row without a cluster has in place of a verdict.
const (
	NoStatus  = "no_status"
	NoCluster = "no_cluster"
)

// Verdicts is the order of the table. A verdict of a later release goes with "unknown".
var Verdicts = []string{"exposed", "exposed_after_upgrade", NoStatus, "unknown", "low_risk", "protected", NoCluster}

// Table is a fleet. Its JSON is public: fields may be added, and never renamed or removed.
type Table struct {
	Rows       []Row       `json:"rows"`
	Totals     Totals      `json:"totals"`
	BadFiles   []BadFile   `json:"bad_files"`
	Duplicates []Duplicate `json:"duplicates"`
}

// Row is a cluster, or a host that has none or whose status failed.
type Row struct {
	Hostname   string  `json:"hostname"`
	Kernel     *string `json:"kernel"`
	Preemption *string `json:"preemption"`
	// Verdict is the cluster's, or NoStatus or NoCluster.
	Verdict        string   `json:"verdict"`
	Cluster        *Cluster `json:"cluster"`
	RebootRequired *bool    `json:"reboot_required"`
	// Critical says that the cluster is down, or that `check` would be critical. Problems are the findings that say so,
	// and those that would stop an apply.
	Critical bool         `json:"critical"`
	Problems []finding.ID `json:"problems"`
	Error    *string      `json:"error"`
	Time     *time.Time   `json:"time"`
	// Age and FileAge are in seconds. A copy makes a file look new, so FileAge does not stand in for Age.
	Age     *int64 `json:"age_seconds"`
	FileAge *int64 `json:"file_age_seconds"`
	File    string `json:"file"`
}

// BadFile is a file that could not be read to its end.
type BadFile struct {
	File  string `json:"file"`
	Error string `json:"error"`
}

// Duplicate is a status that is left out, since the table has a newer one of the same host.
type Duplicate struct {
	Hostname string `json:"hostname"`
	File     string `json:"file"`
	Shown    string `json:"shown_file"`
}

// Totals counts each host once.
type Totals struct {
	Hosts    int `json:"hosts"`
	Clusters int `json:"clusters"`
	// Verdicts counts rows.
	Verdicts     map[string]int `json:"verdicts"`
	Critical     int            `json:"critical"`
	OnHugePages  int            `json:"on_huge_pages"`
	RestartsOwed int            `json:"restarts_owed"`
	RebootsOwed  int            `json:"reboots_owed"`
	InPools      size.Bytes     `json:"in_pools_bytes"`
	OldestAge    *int64         `json:"oldest_age_seconds"`
}

func newTable(sources []source, bad []BadFile, now time.Time) *Table {
	t := &Table{
		Rows: make([]Row, 0, len(sources)), BadFiles: append([]BadFile{}, bad...), Duplicates: []Duplicate{},
		Totals: Totals{Verdicts: map[string]int{}},
	}
	for _, verdict := range Verdicts {
		t.Totals.Verdicts[verdict] = 0
	}
	slices.SortStableFunc(sources, func(a, b source) int { return b.Time.Compare(a.Time) })
	shown := map[string]string{}
	for _, s := range sources {
		if file, twice := shown[s.Hostname]; twice {
			t.Duplicates = append(t.Duplicates, Duplicate{s.Hostname, s.file, file})
			continue
		}
		shown[s.Hostname] = s.file
		rows := s.rows(now)
		t.Rows = append(t.Rows, rows...)
		t.Totals.add(s, rows)
	}
	slices.SortStableFunc(t.Rows, worstFirst)
	return t
}

func (s source) rows(now time.Time) (rows []Row) {
	age := func(then time.Time) *int64 {
		if then.IsZero() {
			return nil
		}
		return new(now.Unix() - then.Unix())
	}
	host := Row{Hostname: s.Hostname, File: s.file, Age: age(s.Time), FileAge: age(s.modified), Problems: []finding.ID{}}
	if !s.Time.IsZero() {
		host.Time = new(s.Time)
	}
	if s.Error != nil {
		host.Verdict = NoStatus
		host.Error = &s.Error.Message
		return []Row{host}
	}
	host.Kernel = s.Host.Kernel
	host.Preemption = s.Host.Preemption
	host.RebootRequired = new(s.RebootRequired)
	listed := map[string]bool{}
	for _, c := range s.Clusters {
		listed[c.Name] = true
	}
	for i, c := range s.Clusters {
		row := host
		row.Cluster = &s.Clusters[i]
		row.Verdict = c.Verdict
		row.Problems, row.Critical = s.problems(c.Name, listed)
		rows = append(rows, row)
	}
	if rows == nil {
		host.Verdict = NoCluster
		host.Problems, host.Critical = s.problems("", listed)
		return []Row{host}
	}
	return rows
}

// problems goes through the findings about a cluster, and those that are about no listed cluster.
func (s status) problems(cluster string, listed map[string]bool) (ids []finding.ID, critical bool) {
	ids = []finding.ID{}
	for _, f := range s.Findings {
		down := f.ID == finding.ClusterDown || f.ID == finding.LeftStopped
		if !down && f.Severity != finding.Blocker || slices.Contains(ids, f.ID) {
			continue
		}
		if f.Cluster == cluster || !listed[f.Cluster] {
			ids = append(ids, f.ID)
			critical = critical || !finding.Finding{ID: f.ID}.Describes()
		}
	}
	return ids, critical
}

func (t *Totals) add(s source, rows []Row) {
	t.Hosts++
	t.RebootsOwed += count(s.RebootRequired)
	for _, pool := range s.Pools {
		t.InPools += pool.Size.Times(pool.Pages)
	}
	for _, row := range rows {
		t.Verdicts[row.Verdict]++
		t.Critical += count(row.Critical)
		if row.Age != nil && (t.OldestAge == nil || *row.Age > *t.OldestAge) {
			t.OldestAge = row.Age
		}
		if c := row.Cluster; c != nil {
			t.Clusters++
			t.OnHugePages += count(c.OnHugePages != nil && *c.OnHugePages)
			t.RestartsOwed += count(c.RestartPending)
		}
	}
}

func count(set bool) int {
	if set {
		return 1
	}
	return 0
}

// Owed lists what the row still waits for: "restart", "reboot" or both.
func (r Row) Owed() (owed []string) {
	if r.Cluster != nil && r.Cluster.RestartPending {
		owed = append(owed, "restart")
	}
	if r.RebootRequired != nil && *r.RebootRequired {
		owed = append(owed, "reboot")
	}
	return owed
}

func (r Row) rank() int {
	if i := slices.Index(Verdicts, r.Verdict); i >= 0 {
		return i
	}
	return slices.Index(Verdicts, "unknown")
}

func (r Row) sharedMemory() size.Bytes {
	if r.Cluster == nil || r.Cluster.SharedMemory == nil {
		return 0
	}
	return *r.Cluster.SharedMemory
}

// worstFirst puts an outage before a slowdown. Of two equal verdicts, the larger server has more to lose.
func worstFirst(a, b Row) int {
	return cmp.Or(
		count(b.Critical)-count(a.Critical), a.rank()-b.rank(), len(b.Owed())-len(a.Owed()),
		cmp.Compare(b.sharedMemory(), a.sharedMemory()), cmp.Compare(a.Hostname, b.Hostname),
	)
}
