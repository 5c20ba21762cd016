package startcheck

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
)

// slotHead is the start of a replication slot's state file.
type slotHead struct {
	Magic, Checksum, Version, Length uint32
	Name                             [64]byte
	// Database is 0 for a physical slot, and Persistency for one that outlives a restart.
	Database, Persistency uint32
}

// A slot's file has begun like that since 12, and these are its magic number and its latest version.
const slotMagic, slotVersion = 0x1051CA1, 5

var (
	errDamagedSlot = errors.New("its checksum is wrong")
	errForeignSlot = errors.New("its file has a layout that pghuge does not know")
)

func (s *nextStart) readSlot(name string) (head slotHead, err error) {
	content, err := s.files.ReadFile(s.path("pg_replslot/" + name + "/state"))
	if err != nil {
		return head, err
	}
	const unsummed = 8
	_, err = binary.Decode(content, binary.NativeEndian, &head)
	if !s.Tested() && (head.Magic != slotMagic || head.Version > slotVersion) {
		return head, errForeignSlot
	}
	if err != nil || crc32.Checksum(content[unsummed:], crc32.MakeTable(crc32.Castagnoli)) != head.Checksum {
		return head, errDamagedSlot
	}
	return head, nil
}

// checkSlots holds the replication slots to the settings that they are restored under.
func (s *nextStart) checkSlots(context.Context) {
	names, _ := s.files.ListDirs(s.path("pg_replslot"))
	if len(names) == 0 {
		return
	}
	var all, logical []string
	for _, name := range names {
		// A slot has this suffix while it is made or dropped.
		if strings.HasSuffix(name, ".tmp") {
			continue
		}
		switch slot, err := s.readSlot(name); {
		case errors.Is(err, fs.ErrNotExist) && !s.has("pg_replslot/"+name):
		case errors.Is(err, errForeignSlot):
			s.cannotTell(fmt.Sprintf("the replication slot %q, as %v", name, err))
		case err != nil:
			s.fail("cannot restore the replication slot in %s: %w", s.path("pg_replslot/"+name), err)
		case slot.Persistency != 0:
		case slot.Database != 0:
			all = append(all, name)
			logical = append(logical, name)
		default:
			all = append(all, name)
		}
	}
	switch level := s.Config.Enum("wal_level", "replica"); {
	case len(logical) > 0 && level != "logical" && s.Version < 19: // from 19 the slot itself raises effective_wal_level
		s.fail("the logical replication slot %q needs wal_level = logical, and it has %s", logical[0],
			s.setting("wal_level", level))
	case len(all) > 0 && level == "minimal":
		s.fail("the replication slot %q needs wal_level = replica, and it has %s", all[0], s.setting("wal_level", level))
	}
	coldStandby := s.has("standby.signal") && !s.Config.Bool("hot_standby", true)
	if len(logical) > 0 && s.Version >= 16 && coldStandby {
		s.fail("the logical replication slot %q is on a standby with %s", logical[0], s.setting("hot_standby", "off"))
	}
	s.needRoom("replication slot", len(all), "max_replication_slots", s.Config.Int("max_replication_slots", 10))
}

func (s *nextStart) needRoom(what string, count int, name string, limit int64) {
	if int64(count) > limit {
		s.fail("it has %s, and room for fewer with %s", plural.Of(count, what), s.setting(name, limit))
	}
}

var tablespaceOID = regexp.MustCompile(`^\d+$`)

// checkTablespaces finds a directory in place of a tablespace's link, on which a standby panics once it is consistent.
func (s *nextStart) checkTablespaces(context.Context) {
	if s.Version < 15 || !s.recovers() || s.Config.Bool("allow_in_place_tablespaces", false) {
		return
	}
	names, _ := s.files.ListDirs(s.path("pg_tblspc"))
	for _, name := range names {
		if tablespaceOID.MatchString(name) {
			s.fail("%s is a directory: make it a link, or set allow_in_place_tablespaces", s.path("pg_tblspc/"+name))
		}
	}
}

// checkOrigins counts the replication origins that had made progress by the last checkpoint.
func (s *nextStart) checkOrigins(context.Context) {
	name := "max_replication_slots"
	if s.Version >= 18 {
		name = "max_active_replication_origins"
	}
	const magicAndChecksum, perOrigin = 8, 16
	path := s.path("pg_logical/replorigin_checkpoint")
	info, err := s.files.Stat(path)
	if err != nil || info.Size() <= magicAndChecksum {
		return
	}
	if !s.Tested() && (!s.hasOriginMagic(path) || info.Size()%perOrigin != magicAndChecksum) {
		s.cannotTell("its replication origins, as their file has a layout that pghuge does not know")
		return
	}
	// With a limit of 0 the server neither reads nor writes the file. Only a standby then fails, on an origin's record.
	replaysThem := s.recovers() && s.up() && info.ModTime().After(s.Server.Started.Add(time.Second))
	if limit := s.Config.Int(name, 10); limit > 0 || replaysThem {
		s.needRoom("replication origin", int(info.Size()-magicAndChecksum)/perOrigin, name, limit)
	}
}

func (s *nextStart) hasOriginMagic(path string) bool {
	const originMagic = 0x1257DADE
	content, _ := s.files.ReadFile(path)
	return bytes.HasPrefix(content, binary.NativeEndian.AppendUint32(nil, originMagic))
}

var preparedFile = regexp.MustCompile(`^([0-9A-F]{8}){1,2}$`)

// checkPrepared counts the prepared transactions. One gets a file only once it has outlived a checkpoint.
func (s *nextStart) checkPrepared(ctx context.Context) {
	names, _ := s.files.ListFiles(s.path("pg_twophase"))
	count := 0
	limit := s.Config.Int("max_prepared_transactions", 0)
	for _, name := range names {
		if preparedFile.MatchString(name) {
			count++
		}
	}
	if int64(count) <= limit && limit < int64(s.control.MaxPrepared) && s.control.State == pgcontrol.InProduction {
		count += s.preparedSinceCheckpoint(ctx)
	}
	s.needRoom("prepared transaction", count, "max_prepared_transactions", limit)
}

var preparedRecords = regexp.MustCompile(`(?m)^Transaction/(PREPARE|COMMIT_PREPARED|ABORT_PREPARED) +(\d+)`)

// preparedSinceCheckpoint is the fewest that can be open and have no file yet.
func (s *nextStart) preparedSinceCheckpoint(ctx context.Context) (open int) {
	spec := s.Command("pg_waldump", "--stats=record", "--rmgr=Transaction", "--path="+s.path("pg_wal"),
		fmt.Sprint("--timeline=", s.control.Timeline), "--start="+s.control.Redo.String())
	spec.Timeout = 5 * time.Second
	// It always ends in an error, at the end of the WAL.
	result, _ := s.host.Run.Run(ctx, spec)
	if result.Stdout == "" {
		s.cannotCheck("transactions prepared since its last checkpoint")
	}
	for _, m := range preparedRecords.FindAllStringSubmatch(result.Stdout, -1) {
		if n, _ := strconv.Atoi(m[2]); m[1] == "PREPARE" {
			open += n
		} else {
			open -= n
		}
	}
	return max(open, 0)
}
