// Package pgcontrol is the one reader of a cluster's pg_control.
package pgcontrol

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
)

// Path is that of the file in a data directory.
const Path = "global/pg_control"

// The states that matter here.
const (
	ShutDown           = 1
	ShutDownInRecovery = 2
	ShuttingDown       = 3
	InArchiveRecovery  = 5
	InProduction       = 6
)

// File is a pg_control. The zero value is one that could not be read.
type File struct {
	// SystemID and State are at the start, which every version lays out alike.
	SystemID uint64
	State    uint32
	// Intact says that the file ends in its checksum.
	Intact bool
	// Body is zero if the file is too short, or if Foreign says that it is laid out in a way that we do not know.
	Body    Body
	Foreign bool
}

// Body is pg_control as 12 to 18 lay it out on 64 bits. See asOf18 for 19.
type Body struct {
	_     [16]byte
	State uint32
	_     [12]byte
	// Checkpoint is where the last checkpoint's record is. Redo and Timeline are from that record.
	Checkpoint, Redo LSN
	Timeline         uint32
	_                [84]byte
	// Consistent is how far a standby has to replay before it may open or stop.
	Consistent         LSN
	ConsistentTimeline uint32
	_                  [24]byte
	// These are a primary's own settings at its last start, and on a standby its primary's.
	WALLevel    uint32
	WALLogHints bool
	_           [3]byte

	MaxConnections, MaxWorkers, MaxWALSenders, MaxPrepared, MaxLocks int32

	TrackCommitTimestamp bool
	_                    [7]byte
	// FloatFormat is a constant, which shows whether the fields before it are where we expect them.
	FloatFormat float64
}

const floatFormat = 1234567

// Known reports whether the body could be read.
func (b Body) Known() bool { return b.FloatFormat == floatFormat }

// Limits has the recorded value of each of cluster.StandbyLimits.
func (b Body) Limits() map[string]int32 {
	return map[string]int32{
		"max_connections": b.MaxConnections, "max_worker_processes": b.MaxWorkers, "max_wal_senders": b.MaxWALSenders,
		"max_prepared_transactions": b.MaxPrepared, "max_locks_per_transaction": b.MaxLocks,
	}
}

// Content is the file as it is.
func Content(h machine.Host, i cluster.Instance) ([]byte, error) {
	return h.Files(i).ReadFile(filepath.Join(i.DataDir, Path))
}

// Read reads a cluster's file.
func Read(h machine.Host, i cluster.Instance) File {
	content, err := Content(h, i)
	if err != nil {
		return File{}
	}
	var head struct {
		SystemID                       uint64
		Version, CatalogVersion, State uint32
	}
	if _, err := binary.Decode(content, binary.NativeEndian, &head); err != nil {
		return File{}
	}
	file := File{SystemID: head.SystemID, State: head.State, Intact: intact(content)}
	if len(content) < binary.Size(file.Body) {
		return file
	}
	_, err = binary.Decode(asOf18(head.Version, content), binary.NativeEndian, &file.Body)
	if err != nil || !file.Body.Known() || i.Version > cluster.NewestTested {
		file.Body = Body{}
		file.Foreign = true
	}
	return file
}

// asOf18 gives a file the layout of Body, by the version number of its own layout. It is nil for an unknown one.
func asOf18(version uint32, content []byte) []byte {
	const of18, of19 = 1800, 1905
	// In 19 the checkpoint's record is longer, in a part that we skip.
	const skipped, longerBy = 64, 8
	switch {
	case version <= of18:
		return content
	case version == of19:
		return slices.Concat(content[:skipped], content[skipped+longerBy:])
	}
	return nil
}

// intact reports whether pg_control ends in its checksum, wherever its version puts the end.
func intact(control []byte) bool {
	table := crc32.MakeTable(crc32.Castagnoli)
	sum := uint32(0)
	for at := 4; at+4 <= min(len(control), 512); at += 4 {
		if sum = crc32.Update(sum, table, control[at-4:at]); sum == binary.NativeEndian.Uint32(control[at:]) {
			return true
		}
	}
	return false
}

// LSN is a position in the WAL.
type LSN uint64

func (p LSN) String() string { return fmt.Sprintf("%X/%X", uint64(p>>32), uint32(p)) }

// ParseLSN reads an LSN as the server prints it.
func ParseLSN(text string) (LSN, bool) {
	var high, low uint32
	_, err := fmt.Sscanf(text, "%X/%X", &high, &low)
	return LSN(high)<<32 | LSN(low), err == nil
}
