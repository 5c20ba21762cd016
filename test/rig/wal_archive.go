package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

// WALArchive is a directory that a server archives to in the way of PostgreSQL's manual: it overwrites no file.
// A copy that is killed leaves half a file, and every later try fails on that.
type WALArchive struct {
	Dir string

	t testing.TB
}

// copyScript takes 6 s for a file while the archive is slow.
const copyScript = `set -e
head -c 500000 "$1" >"$2"
for tenth in $(seq 60); do
	[ -e "$(dirname "$0")/slow" ] || break
	sleep 0.1
done
tail -c +500001 "$1" >>"$2"
`

// NewWALArchive makes an empty one, which is fast.
func NewWALArchive(t testing.TB) *WALArchive {
	lastPort++
	a := &WALArchive{Dir: fmt.Sprint("/var/lib/postgresql/archive", lastPort), t: t}
	Write(t, a.Dir+"/copy", copyScript)
	Sh(t, `install -d -o postgres "$1"`, a.Dir+"/wal")
	return a
}

// Settings make a server archive there.
func (a *WALArchive) Settings() []string {
	return []string{
		"archive_mode = on",
		fmt.Sprintf("archive_command = 'test ! -f %s/wal/%%f && sh %[1]s/copy %%p %[1]s/wal/%%f'", a.Dir),
	}
}

// SlowDown makes each copy take 6 s, until speedUp is called.
func (a *WALArchive) SlowDown() (speedUp func()) {
	Write(a.t, a.Dir+"/slow", "")
	return func() { Must(a.t, os.Remove(a.Dir+"/slow")) }
}

var segmentName = regexp.MustCompile(`^[0-9A-F]{24}$`)

// WantComplete has the server archive all that it has written, and asserts that no file is short or missing.
func (a *WALArchive) WantComplete(c *Cluster) {
	a.t.Helper()
	last := c.SQL("select pg_walfile_name(pg_switch_wal())")
	Await(a.t, "the archiver has caught up or failed", func() bool {
		return c.SQL("select failed_count > 0 or last_archived_wal >= '"+last+"' from pg_stat_archiver") == "t"
	})
	segmentBytes, err := strconv.ParseInt(c.SQL("select setting from pg_settings where name = 'wal_segment_size'"), 10, 64)
	Must(a.t, err)
	files, err := os.ReadDir(a.Dir + "/wal")
	Must(a.t, err)
	var next int64
	newest := ""
	for _, file := range files {
		if !segmentName.MatchString(file.Name()) || file.Name() > last {
			continue
		}
		info, err := file.Info()
		Must(a.t, err)
		Equal(a.t, "the size of the archived "+file.Name(), info.Size(), segmentBytes)
		number := segmentNumber(a.t, file.Name(), segmentBytes)
		if newest != "" && number > next {
			a.t.Fatalf("the archive has a gap between %s and %s", newest, file.Name())
		}
		newest = file.Name()
		next = number + 1
	}
	Equal(a.t, "the newest archived file", newest, last)
	Equal(a.t, "the archiver's failures", c.SQL("select failed_count from pg_stat_archiver"), "0")
}

// segmentNumber counts the WAL files up to this one, whatever their timeline.
func segmentNumber(t testing.TB, name string, segmentBytes int64) int64 {
	var timeline, high, low int64
	_, err := fmt.Sscanf(name, "%8X%8X%8X", &timeline, &high, &low)
	Must(t, err)
	return high*(1<<32/segmentBytes) + low
}

// BaseBackup takes one without WAL, so that only the archive can complete it. It returns the tar file.
func (a *WALArchive) BaseBackup(c *Cluster) string {
	a.t.Helper()
	dir := c.DataDir + ".backup"
	Must(a.t, c.Run("pg_basebackup", "--format=tar", "--wal-method=none", "--checkpoint=fast", "--no-sync", "-D", dir))
	return filepath.Join(dir, "base.tar")
}

// Restore starts a new server from a base backup of original, and returns once it has replayed the whole archive.
func (a *WALArchive) Restore(major int, original *Cluster, backup string) *Cluster {
	a.t.Helper()
	c := NewClusterOf(a.t, major)
	c.loginAs(original)
	Sh(a.t, `rm -r "$1"; install -d -m 700 -o "$3" "$1"; tar -xf "$2" -C "$1"`, c.DataDir, backup, c.User)
	c.Write("recovery.signal", "")
	c.Set(fmt.Sprint("port = ", c.Port), "archive_mode = off", "synchronous_standby_names = ''",
		fmt.Sprintf("restore_command = 'cp %s/wal/%%f %%p'", a.Dir))
	c.Start().awaitTrue("select not pg_is_in_recovery()")
	return c
}
