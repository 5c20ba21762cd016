package activity

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/plural"
	"github.com/pghuge/pghuge/internal/postgres/archiving"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

const (
	// archiverLate is how long a segment may wait for a working archiver. An upload takes a second or two.
	archiverLate = 5 * time.Second
	// clientSilent is how long a client with WAL to confirm may say nothing. By default each reports every 10 s.
	clientSilent = 15 * time.Second
	// clientLate is how old the WAL that it confirms may be. pg_recvlogical syncs and reports every 10 s, unaligned.
	clientLate = 25 * time.Second
)

// senderQuery lists the WAL senders. Each one ends at a stop only when its client has confirmed the flush of all that
// was sent, or the write if it reports no flushes. A physical client flushes when asked, but until then pg_receivewal
// reports whole segments only, so there the write counts.
// reply_time is by the client's clock; one from before the connection shows that this clock is of no use.
const senderQuery = `
select 'sender', pid, r.state, a.datname, floor(extract(epoch from now() - r.backend_start)),
       coalesce(case when by_flush then flush_lsn else write_lsn end, '0/0') < sent_lsn,
       case when reply_time is null or reply_time >= r.backend_start
            then floor(extract(epoch from now() - coalesce(reply_time, r.backend_start))) end,
       floor(extract(epoch from case when by_flush then flush_lag else write_lag end)),
       case when by_flush then flush_lsn end, pg_size_bytes(current_setting('wal_segment_size'))
  from pg_stat_replication r join pg_stat_activity a using (pid),
       lateral (select a.datid is not null and flush_lsn is not null as by_flush) f
 order by pid`

func readSenders(rows [][]string, ageOf walAge) (seen []sighting) {
	for _, row := range rows {
		s := sighting{pid: int(parse.Int(row[0])), database: row[2]}
		state := row[1]
		behind := row[4] == "t"
		silence := wholeSeconds(row[5])
		lag := wholeSeconds(row[6])
		client := "a standby or WAL receiver"
		if s.database != "" {
			client = "a logical replication client"
		}
		// The server measures lag only for a plug-in that reports its progress, which test_decoding does not.
		if confirmed, known := pgcontrol.ParseLSN(row[7]); known && behind && row[6] == "" {
			lag = min(ageOf(confirmed, parse.Int(row[8])), wholeSeconds(row[3]))
		}
		switch {
		case state == "backup":
			s.Work = baseBackup
			s.age = wholeSeconds(row[3])
		case state == "startup" || !behind:
			continue
		case silence >= clientSilent:
			s.Work = stall(client + " has stopped answering")
			s.age = silence
		case lag >= clientLate:
			s.Work = stall(client + " has not confirmed the WAL sent to it")
			s.age = lag
		default:
			continue
		}
		seen = append(seen, s)
	}
	return seen
}

// walAge is for how long at least the WAL after a position has been there. It is 0 if that is not known.
type walAge func(position pgcontrol.LSN, segmentSize int64) time.Duration

// walAges goes by when the position's WAL file was last written, and by the last checkpoint after the position.
func walAges(h machine.Host, c *cluster.Cluster) walAge {
	sinceWritten := func(path string) time.Duration {
		info, err := h.Files(c.Instance).Stat(filepath.Join(c.DataDir, path))
		if err != nil {
			return 0
		}
		return time.Since(info.ModTime())
	}
	return func(position pgcontrol.LSN, segmentSize int64) time.Duration {
		control := pgcontrol.Read(h, c.Instance).Body
		if !control.Known() || segmentSize <= 0 {
			return 0
		}
		file := fmt.Sprintf("pg_wal/%08X%08X%08X", control.Timeline, uint64(position>>32), int64(uint32(position))/segmentSize)
		if position <= control.Checkpoint {
			return max(sinceWritten(file), sinceWritten(pgcontrol.Path))
		}
		return sinceWritten(file)
	}
}

func stall(cause string) cluster.Work {
	return cluster.Work{ID: finding.StopWouldStall, What: cause + ", which would stall the stop"}
}

// slowArchiver finds an archiver that is at work and late. The restart lets it finish its file before the stop.
// One that fails at once does not count: it gives up after three tries a second apart.
func slowArchiver(h machine.Host, c *cluster.Cluster, children []postmaster.Child) []sighting {
	archiver := archiving.ReadAmong(h, c.Instance, children)
	if !archiver.Working || archiver.Waited(h, c.Instance) < archiverLate {
		return nil
	}
	behind := plural.Of(len(archiver.Ready), "WAL file")
	what := fmt.Sprintf("the archiver is behind by %s, and %s", behind, archiver.Describe(c))
	return []sighting{{Work: cluster.Work{ID: finding.StopWouldStall, What: what}}}
}
