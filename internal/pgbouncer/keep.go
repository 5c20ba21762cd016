package pgbouncer

import "slices"

// KeepOnly leaves out of a hold that has paused nothing yet all that is not among some recorded pauses.
func (h *Hold) KeepOnly(recorded []Pause) {
	for _, p := range h.poolers {
		var record Pause
		if at := slices.IndexFunc(recorded, func(r Pause) bool { return r.PID == p.PID }); at >= 0 {
			record = recorded[at]
		}
		p.Databases, _ = setOf(record.Databases).split(p.Databases)
		p.Whole = record.Whole && !p.shared
		p.Settings = record.Settings
		if len(p.Databases) == 0 {
			p.close()
		}
	}
	h.poolers = slices.DeleteFunc(h.poolers, func(p *pooler) bool { return len(p.Databases) == 0 })
}
