package host

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

type dashboard struct {
	Templating struct {
		List []struct{ Type, Query string }
	}
	Panels []struct {
		Targets []struct{ Expr, LegendFormat string }
	}
}

// queries lists what has to give a result: each query, and each again without the series that lack a label it shows.
func (d dashboard) queries(t *testing.T) (all []string) {
	add := func(query string, labels ...string) {
		query = strings.ReplaceAll(query, "$instance", "db1")
		all = append(all, query)
		for _, label := range labels {
			all = append(all, fmt.Sprintf("(%s) unless on (%s) vector(1)", query, label))
		}
	}
	for _, variable := range d.Templating.List {
		if variable.Type == "query" {
			m := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			rig.Equal(t, "the parts of "+variable.Query, len(m), 3)
			add(m[1], m[2])
		}
	}
	for _, panel := range d.Panels {
		for _, target := range panel.Targets {
			var labels []string
			for _, m := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				labels = append(labels, m[1])
			}
			if m := regexp.MustCompile(`^\w+ by \((.+?)\)`).FindStringSubmatch(target.Expr); m != nil {
				labels = append(labels, strings.Split(m[1], ", ")...)
			}
			add(target.Expr, labels...)
		}
	}
	return all
}

func TestEveryDashboardQueryFindsWhatCheckWrites(t *testing.T) {
	tool, dir := rig.Promtool(t), t.TempDir()
	running(t)
	rig.Pghuge(t, "check", "--format", "prometheus", "--out", dir+"/pghuge.prom").Want(1, "unchanged")
	source := rig.Read(t, rig.Repo()+"/packaging/prometheus/pghuge.dashboard.json")
	var d dashboard
	rig.Must(t, json.Unmarshal([]byte(source), &d))

	type object = map[string]any
	var series, tests []object
	sample := regexp.MustCompile(`(?m)^(\w+)(?:{(.*)})? (\d+)$`)
	for _, m := range sample.FindAllStringSubmatch(rig.Read(t, dir+"/pghuge.prom"), -1) {
		// Prometheus adds the instance when it scrapes.
		series = append(series, object{"series": fmt.Sprintf(`%s{instance="db1",%s}`, m[1], m[2]), "values": m[3]})
	}
	for _, query := range d.queries(t) {
		tests = append(tests, object{"expr": "count(" + query + ") > bool 0", "exp_samples": []object{{"value": 1}}})
	}
	rig.Equal(t, "that every query was found", len(tests) > strings.Count(source, `"expr"`), true)
	file, err := json.Marshal(object{"tests": []object{{"interval": "1m", "input_series": series, "promql_expr_test": tests}}})
	rig.Must(t, err)
	rig.Write(t, dir+"/test.yml", string(file))
	rig.Sh(t, `"$1" test rules "$2"`, tool, dir+"/test.yml")
}
