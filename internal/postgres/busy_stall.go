package postgres

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/finding"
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
       floor(extract(epoch from case when by_flush then flush_lag else write_lag end))
  from pg_stat_replication r join pg_stat_activity a using (pid),
       lateral (select a.datid is not null and flush_lsn is not null as by_flush) f
 order by pid`

func readSenders(rows [][]string) (seen []sighting) {
	for _, row := range rows {
		s := sighting{pid: int(atoi(row[0])), database: row[2]}
		state, behind, silence, lag := row[1], row[4] == "t", wholeSeconds(row[5]), wholeSeconds(row[6])
		client := "a standby or WAL receiver"
		if s.database != "" {
			client = "a logical replication client"
		}
		switch {
		case state == "backup":
			s.Work, s.age = baseBackup, wholeSeconds(row[3])
		case state == "startup" || !behind:
			continue
		case silence >= clientSilent:
			s.Work, s.age = stall(client+" has stopped answering"), silence
		case lag >= clientLate:
			s.Work, s.age = stall(client+" has not confirmed the WAL sent to it"), lag
		default:
			continue
		}
		seen = append(seen, s)
	}
	return seen
}

func stall(cause string) Work {
	return Work{finding.StopWouldStall, cause + ", which would stall the stop"}
}

// slowArchiver finds an archiver that is at work and late. A stop waits until it has archived all that is ready.
// One that fails at once does not count: it gives up after three tries a second apart, and waiting would not repair it.
func (h Host) slowArchiver(c *Cluster, children []child) []sighting {
	i := slices.IndexFunc(children, func(p child) bool { return p.is("archiver") && !peerInTitle.MatchString(p.title) })
	// An archive library runs no child, and with update_process_title off there is only the child.
	if i < 0 || !strings.Contains(children[i].title, " archiving ") && len(h.childPIDs(children[i].pid)) == 0 {
		return nil
	}
	files, dir := h.files(c.Instance), filepath.Join(c.DataDir, "pg_wal/archive_status")
	names, _ := files.ListFiles(dir)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".ready") })
	for _, name := range names {
		info, err := files.Stat(filepath.Join(dir, name))
		if err != nil {
			continue // archived meanwhile
		}
		if age := time.Since(info.ModTime()); age >= archiverLate {
			cause := fmt.Sprintf("the archiver is behind by %d WAL files", len(names))
			if len(names) == 1 {
				cause = "the archiver is behind by 1 WAL file"
			}
			return []sighting{{Work: stall(cause), pid: children[i].pid, age: age}}
		}
		break // the rest are newer
	}
	return nil
}
