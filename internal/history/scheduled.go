package history

import (
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/actions"
)

// Approval is the reason of a scheduled run: who left a server's restart for the window, and why.
func (h *History) Approval(dataDir string) string {
	for _, run := range slices.Backward(h.Runs) {
		for _, past := range Steps(run) {
			step, schedules := past.Step.(*actions.Schedule)
			if !schedules || !slices.Contains(step.DataDirs, dataDir) || run.Account == nil {
				continue
			}
			text := fmt.Sprint("approved in run ", run.ID)
			if run.Account.User != "" {
				text += " by " + run.Account.User
			}
			if run.Account.Reason != "" {
				text += ": " + run.Account.Reason
			}
			return text
		}
	}
	return ""
}
