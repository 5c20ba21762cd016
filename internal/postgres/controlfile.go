package postgres

import (
	"context"
	"encoding/binary"
	"path/filepath"
	"strconv"
	"strings"
)

// StandbyLimits are the settings that a standby must have at least as high as its primary, with their defaults.
var StandbyLimits = map[string]int64{
	"max_connections": 100, "max_worker_processes": 8, "max_wal_senders": 10,
	"max_prepared_transactions": 0, "max_locks_per_transaction": 64,
}

// controlHead is the start of pg_control, which every version lays out alike.
type controlHead struct {
	SystemID                uint64
	Version, CatalogVersion uint32
	State                   uint32
}

// The states in pg_control that matter here. The second is "shut down in recovery".
const shutDown, standbyShutDown, shuttingDown = 1, 2, 3

func (h Host) readControlHead(i Instance) (head controlHead) {
	content, _ := h.files(i).ReadFile(filepath.Join(i.DataDir, "global/pg_control"))
	_, _ = binary.Decode(content, binary.NativeEndian, &head)
	return head
}

var controlNames = map[string]string{
	"max_prepared_xacts": "max_prepared_transactions", "max_locks_per_xact": "max_locks_per_transaction",
}

// recordedSettings is what pg_control keeps of the settings: a primary's own at its last start, a standby's primary's.
func (h Host) recordedSettings(ctx context.Context, i Instance) map[string]string {
	result, _ := h.Run.Run(ctx, i.command("pg_controldata", i.DataDir))
	settings := map[string]string{}
	for line := range strings.Lines(result.Stdout) {
		if name, value, ok := strings.Cut(line, " setting:"); ok {
			if own, differs := controlNames[name]; differs {
				name = own
			}
			settings[name] = strings.TrimSpace(value)
		}
	}
	return settings
}

func atoi(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
