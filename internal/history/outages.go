package history

import (
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/hold/outage"
	"github.com/pghuge/pghuge/internal/machine"
)

// LoadOutages reads Outages anew, and leaves out the stops that no longer stand.
func (h *History) LoadOutages() error {
	var records []outage.Record
	if err := h.LoadDebts(&records); err != nil {
		return err
	}
	for i, record := range records {
		if !record.Stop.Stands(machine.Host{Root: h.root}, record.Instance) {
			records[i].Stop = nil
		}
	}
	h.Outages = records
	return nil
}

// SaveOutages replaces Outages, in memory even if it cannot on disk.
func (h *History) SaveOutages(records []outage.Record) error {
	h.Outages = records
	if len(records) == 0 {
		return h.SaveDebts(nil)
	}
	return h.SaveDebts(records)
}

// LeftStopped lists the servers that a run has stopped and did not see start again.
func (h *History) LeftStopped() (stopped []cluster.Instance) {
	for _, record := range h.Outages {
		if record.Stop != nil {
			stopped = append(stopped, record.Instance)
		}
	}
	return stopped
}
