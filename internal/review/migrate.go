package review

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/plan"
)

// Release 484773c stored a step's effect only as part of its summary. These are that release's sentences.
// They must not follow today's.
var (
	releasedResize  = regexp.MustCompile(`^\w+ the \w+ pool  (\d+) → (\d+)`)
	releasedPatroni = map[string]cluster.RestartMethod{
		"checkpoint and switch over from %s, which restarts it as a replica (pauses writes)": cluster.Switchover,
		"checkpoint and restart the leader %s through Patroni (pauses writes)":               cluster.AsLeader,
		"checkpoint and restart the replica %s through Patroni (drops its connections)":      cluster.AsReplica,
	}
)

// Migrate gives the steps that release 484773c stored their effects. A step that it cannot read keeps none,
// and so approves nothing.
func Migrate(steps []plan.Fingerprint) {
	for i, step := range steps {
		if step.Effect == (plan.Effect{}) {
			steps[i].Effect = releasedEffect(step)
		}
	}
}

func releasedEffect(step plan.Fingerprint) plan.Effect {
	switch step.Kind {
	case "pool":
		return releasedCounts(step.Summary)
	case "file":
		verb, _, _ := strings.Cut(step.Summary, " ")
		return plan.Effect{Method: verb}
	case "patroni-setting":
		return plan.Effect{Method: releasedMemberMethod(step)}
	case "stop", "start", "restart":
		summary, paused := strings.CutSuffix(step.Summary, ", with repmgrd paused")
		return plan.Effect{Method: releasedRestartMethod(summary, step), PausesFailover: paused}
	}
	return plan.Effect{}
}

func releasedCounts(summary string) plan.Effect {
	counts := releasedResize.FindStringSubmatch(summary)
	if counts == nil {
		return plan.Effect{}
	}
	from, fromErr := strconv.ParseInt(counts[1], 10, 64)
	to, toErr := strconv.ParseInt(counts[2], 10, 64)
	if fromErr != nil || toErr != nil {
		return plan.Effect{}
	}
	return plan.Effect{Method: plan.Resize, From: from, To: to}
}

func releasedMemberMethod(step plan.Fingerprint) string {
	switch {
	case step.Summary == "edit "+step.Target:
		return plan.Edit
	case step.Summary == "edit "+step.Target+" and reload Patroni":
		return plan.EditReload
	case strings.HasPrefix(step.Summary, "reload the Patroni of "):
		return plan.Reload
	}
	return ""
}

func releasedRestartMethod(summary string, step plan.Fingerprint) string {
	for format, method := range releasedPatroni {
		if summary == fmt.Sprintf(format, step.Target) {
			return string(method)
		}
	}
	summary = strings.TrimPrefix(summary, "checkpoint and ")
	summary = strings.TrimSuffix(summary, " (drops its connections)")
	action := step.Kind + " " + step.Target
	if summary == action {
		return string(cluster.BySystemd)
	}
	if launcher, named := strings.CutPrefix(summary, action+" with "); named {
		return launcher
	}
	return ""
}
