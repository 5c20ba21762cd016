package postgres

import (
	"encoding/binary"
	"fmt"
)

// walPosition is an LSN.
type walPosition uint64

func (p walPosition) String() string { return fmt.Sprintf("%X/%X", uint64(p>>32), uint32(p)) }

func parseWALPosition(text string) (walPosition, bool) {
	var high, low uint32
	_, err := fmt.Sscanf(text, "%X/%X", &high, &low)
	return walPosition(high)<<32 | walPosition(low), err == nil
}

// The states in pg_control of a server that is up.
const inArchiveRecovery, inProduction = 5, 6

// controlPositions is pg_control as 12 to 18 lay it out on 64 bits. The zero value means that it could not be read.
type controlPositions struct {
	_     [16]byte
	State uint32
	_     [12]byte
	// Checkpoint is where the last checkpoint's record is. Redo and Timeline are from that record.
	Checkpoint, Redo walPosition
	Timeline         uint32
	_                [84]byte
	// Consistent is how far a standby has to replay before it may open or stop.
	Consistent         walPosition
	ConsistentTimeline uint32
	_                  [32]byte
	// These are a primary's own settings at its last start, and on a standby its primary's.
	MaxConnections, MaxWorkers, MaxWALSenders, MaxPrepared, MaxLocks int32
	_                                                                [8]byte
	// FloatFormat is a constant, which shows whether the fields before it are where we expect them.
	FloatFormat float64
}

func (c controlPositions) known() bool { return c != controlPositions{} }

// limits has the recorded value of each of StandbyLimits.
func (c controlPositions) limits() map[string]int32 {
	return map[string]int32{
		"max_connections": c.MaxConnections, "max_worker_processes": c.MaxWorkers, "max_wal_senders": c.MaxWALSenders,
		"max_prepared_transactions": c.MaxPrepared, "max_locks_per_transaction": c.MaxLocks,
	}
}

func (s *nextStart) readPositions() (control controlPositions) {
	content, _ := s.files.ReadFile(s.path("global/pg_control"))
	if _, err := binary.Decode(content, binary.NativeEndian, &control); err != nil {
		return controlPositions{} // the trial rejects such a file
	}
	if control.FloatFormat != 1234567 {
		s.cannotCheck("its role, timeline and directories, as its pg_control has an unknown layout")
		return controlPositions{}
	}
	return control
}
