package observe

import (
	"context"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/policies"
)

// Now is in the host's own zone, which its timers go by, whatever the caller's TZ says.
func (h Observer) Now() time.Time {
	data, _ := h.Root.ReadFile("/etc/localtime")
	if zone, err := time.LoadLocationFromTZData("", data); err == nil {
		return time.Now().In(zone)
	}
	return time.Now().UTC()
}

// Timer reads what would run a scheduled restart.
func (h Observer) Timer(ctx context.Context) policies.Timer {
	t := policies.Timer{Command: slices.Clone(h.HookCommand)}
	t.Command[1] = "scheduled"
	if h.Systemd == nil {
		return t
	}
	t.Quoted, t.Err = Observer{h.Host, t.Command}.quotedHookCommand()
	if t.Unit, _ = h.Root.ReadFile(systemd.WindowTimerFile); t.Unit != nil {
		t.Service, _ = h.Root.ReadFile(systemd.WindowServiceFile)
		_, linkErr := h.Root.Readlink(systemd.WindowTimerLink)
		state, err := h.Systemd.State(ctx, systemd.WindowTimer)
		mayBeActive := err != nil || state.Active == "active" || state.Busy
		t.Runs = linkErr == nil && mayBeActive
	}
	return t
}
