package report

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/fleet"
)

// WriteFleetCSV prints the table's rows. A value that could not be read is an empty cell.
func WriteFleetCSV(w io.Writer, t *fleet.Table) error {
	out := csv.NewWriter(w)
	// The writer keeps its first error for the end.
	_ = out.Write([]string{
		"hostname", "cluster", "data_dir", "kernel", "preemption", "verdict", "critical", "running", "on_huge_pages",
		"page_size_actual_bytes", "page_size_wanted_bytes", "pages_needed", "shared_memory_bytes", "sizing", "owed",
		"time", "age_seconds", "file_age_seconds", "problems", "file", "restart_due",
	})
	for _, r := range t.Rows {
		c := orZero(r.Cluster)
		_ = out.Write([]string{
			csvText(r.Hostname), csvText(c.Name), csvText(c.DataDir), csvText(orZero(r.Kernel)),
			csvText(orZero(r.Preemption)), csvText(r.Verdict), csvBool(&r.Critical), csvBool(c.Running),
			csvBool(c.OnHugePages), csvNumber(c.PageSizeActual), csvNumber(c.PageSizeWanted), csvNumber(c.PagesNeeded),
			csvNumber(c.SharedMemory), csvText(c.Sizing), strings.Join(r.Owed(), ", "), csvTime(r.Time),
			csvNumber(r.Age), csvNumber(r.FileAge), csvText(fleetProblems(r)), csvText(r.File), csvTime(c.RestartDue),
		})
	}
	out.Flush()
	return out.Error()
}

// formula matches where a spreadsheet would start to calculate. In many locales it splits cells at a semicolon.
var formula = regexp.MustCompile(`(^|;)([\p{Zs}"]*[-+=@])`)

func csvText(text string) string {
	if text = oneCell(text); !strings.ContainsAny(text, "-+=@") {
		return text
	}
	return formula.ReplaceAllString(text, "$1'$2")
}

func csvNumber[T ~int64](value *T) string {
	if value == nil {
		return ""
	}
	return strconv.FormatInt(int64(*value), 10)
}

func csvTime(value *time.Time) string {
	if value == nil {
		return ""
	}
	return value.UTC().Format(time.RFC3339)
}

func csvBool(value *bool) string {
	if value == nil {
		return ""
	}
	return strconv.FormatBool(*value)
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}
