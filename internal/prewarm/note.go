package prewarm

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

// BytesPerBuffer is the memory that the server takes for each of its buffers while it lists them.
const BytesPerBuffer = 32

const bufferColumns = "bufferid int4, relfilenode oid, tablespace oid, database oid, fork int2, block int8, " +
	"dirty bool, usage int2"

var listBuffers = function{
	"pg_buffercache", "pg_buffercache_pages",
	"(out " + strings.ReplaceAll(bufferColumns, ", ", ", out ") + ") returns setof record",
}

// Note lists what the server has in its buffer cache. A session in any one database sees the blocks of all.
func (s Server) Note(ctx context.Context) (*List, error) {
	const mostDatabases = 20
	first, err := s.open(ctx, home)
	if err != nil {
		return nil, err
	}
	defer first.close()
	list, why := first.note(ctx)
	if !errors.Is(why, ErrStandby) && !errors.Is(why, ErrEventTrigger) {
		return list, why
	}
	names, _ := first.databases(ctx)
	others := slices.DeleteFunc(slices.Sorted(maps.Values(names)), func(name string) bool { return name == home })
	for _, name := range others[:min(len(others), mostDatabases)] {
		if other, err := s.open(ctx, name); err == nil {
			list, err = other.note(ctx)
			other.close()
			if err == nil {
				return list, nil
			}
		}
	}
	return nil, why
}

func (s *session) note(ctx context.Context) (*List, error) {
	name, err := s.provide(ctx, listBuffers)
	if err != nil {
		return nil, err
	}
	clients, err := s.query(ctx, "select count(*) - 1 from pg_stat_activity where backend_type = 'client backend'")
	if err != nil {
		return nil, err
	}
	// In FROM, the server would first copy all the rows to a temporary file. Only ours declares its columns.
	source := name + "() b (" + bufferColumns + ")"
	if strings.HasPrefix(name, "pg_temp.") {
		source = "(select " + name + "() b offset 0) buffers"
	}
	rows := s.conn.ExecParams(ctx, "select (b).database, (b).tablespace, (b).relfilenode, (b).fork, (b).block, "+
		"(b).usage from "+source+" where (b).fork < 3", nil, nil, nil, []int16{binaryFormat})
	list := readList(func() [][]byte {
		if !rows.NextRow() {
			return nil
		}
		return rows.Values()
	})
	list.clients = int(number(clients[0][0]))
	if _, err := rows.Close(); err != nil {
		return nil, err
	}
	return list, nil
}

const binaryFormat = 1

// readList takes rows until next returns nil.
func readList(next func() [][]byte) *List {
	const large = 1 << 20
	order := binary.BigEndian
	list := &List{}
	rows := 0
	for row := next(); row != nil; row = next() {
		rows++
		if rows == large {
			debug.SetGCPercent(10) // by default, garbage could grow as large as the list for as long as that lives
		}
		f := file{order.Uint32(row[0]), order.Uint32(row[1]), order.Uint32(row[2]), uint8(order.Uint16(row[3]))}
		list.add(f, uint32(order.Uint64(row[4])), int(order.Uint16(row[5])))
	}
	return list
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
