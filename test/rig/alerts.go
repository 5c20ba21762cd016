package rig

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// Promtool is the path of Prometheus's tool.
func Promtool(t testing.TB) string {
	for _, name := range []string{"promtool", Tools() + "/promtool/bin/promtool"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Lacks(t, "promtool: scripts/setup.sh promtool installs it")
	return ""
}

// WantAlert asserts whether the shipped rules fire an alert, once a check has given the same metrics for some minutes.
func WantAlert(t testing.TB, metrics, alert string, minutes int, fires bool) {
	t.Helper()
	type object = map[string]any
	var series []object
	for line := range strings.Lines(metrics) {
		if at := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			series = append(series, object{"series": line[:at], "values": strings.TrimSpace(line[at:]) + "+0x90"})
		}
	}
	samples := []object{}
	if fires {
		samples = append(samples, object{"labels": "{}", "value": 1})
	}
	test, err := json.Marshal(object{
		"rule_files": []string{Repo() + "/packaging/prometheus/pghuge.rules.yml"},
		"tests": []object{{"interval": "1m", "input_series": series, "promql_expr_test": []object{{
			"expr":      fmt.Sprintf(`max(ALERTS{alertname=%q, alertstate="firing"})`, alert),
			"eval_time": fmt.Sprint(minutes, "m"), "exp_samples": samples,
		}}}},
	})
	Must(t, err)
	file := t.TempDir() + "/alert.yml"
	Write(t, file, string(test))
	Sh(t, `"$1" test rules "$2" >&2`, Promtool(t), file)
}
