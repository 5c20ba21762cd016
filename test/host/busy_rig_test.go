package host

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

// inBackground starts a client, which runs until end is called or the test ends.
func inBackground(t *testing.T, cmd *exec.Cmd) (end func()) {
	t.Helper()
	rig.Must(t, cmd.Start())
	end = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(end)
	return end
}

// sqlSession is a psql that stays connected. It ends at its first error.
type sqlSession struct {
	t       *testing.T
	cluster *rig.Cluster
	in      io.Writer
	out     *bufio.Reader
	end     func()
}

func connect(t *testing.T, c *rig.Cluster, statements ...string) *sqlSession {
	t.Helper()
	cmd := c.Command("psql", "-XAtq", "-v", "ON_ERROR_STOP=1")
	in, err := cmd.StdinPipe()
	rig.Must(t, err)
	out, err := cmd.StdoutPipe()
	rig.Must(t, err)
	cmd.Stderr = cmd.Stdout
	s := &sqlSession{t, c, in, bufio.NewReader(out), inBackground(t, cmd)}
	for _, statement := range statements {
		s.run(statement)
	}
	return s
}

// send does not wait for the statement to end.
func (s *sqlSession) send(statement string) *sqlSession {
	s.t.Helper()
	_, err := io.WriteString(s.in, statement+";\n")
	rig.Must(s.t, err)
	return s
}

// wait returns what the statements that were sent have printed.
func (s *sqlSession) wait() (output string) {
	s.t.Helper()
	_, _ = io.WriteString(s.in, "\\echo over\n")
	for {
		line, err := s.out.ReadString('\n')
		if err != nil {
			s.t.Fatalf("the session has ended: %s", output)
		} else if line == "over\n" {
			return strings.TrimSpace(output)
		}
		output += line
	}
}

func (s *sqlSession) run(statement string) string {
	s.t.Helper()
	return s.send(statement).wait()
}

func awaitRow(t *testing.T, c *rig.Cluster, from string) {
	t.Helper()
	rig.Await(t, "there is a row in "+from, func() bool { return c.SQL("select exists (select from "+from+")") == "t" })
}

// withoutLogin turns new sessions away while look runs.
func withoutLogin(t *testing.T, c *rig.Cluster, look func()) {
	t.Helper()
	load := func(rules string, admits bool) {
		c.Write("pg_hba.conf", rules)
		rig.Must(t, c.Run("pg_ctl", "reload"))
		rig.Await(t, "the rules are loaded", func() bool { return (c.Run("psql", "-Xc", "select") == nil) == admits })
	}
	rules := rig.Read(t, c.DataDir+"/pg_hba.conf")
	load("local all all reject\nhost all all all reject\n"+rules, false)
	look()
	load(rules, true)
}

// streamingCopy starts a standby of the primary.
func streamingCopy(t *testing.T, major int, primary *rig.Cluster, settings ...string) *rig.Cluster {
	t.Helper()
	standby := rig.NewClusterOf(t, major)
	rig.Must(t, os.RemoveAll(standby.DataDir))
	rig.Must(t, primary.Run("pg_basebackup", "-R", "--no-sync", "-c", "fast", "-D", standby.DataDir))
	standby.Set(append(settings, fmt.Sprint("port = ", standby.Port))...)
	awaitRow(t, standby.Start(), "pg_stat_wal_receiver where status = 'streaming'")
	return standby
}

// subscribe copies a table into another database of the same server, after setup has run there.
func subscribe(t *testing.T, c *rig.Cluster, setup string) {
	c.SQL("create table news (n int); insert into news values (1); create publication news for table news")
	c.SQL("select pg_create_logical_replication_slot('news', 'pgoutput')")
	c.SQL("create database reader")
	rig.Must(t, c.Run("psql", "-Xd", "reader", "-v", "ON_ERROR_STOP=1", "-c", "create table news (n int);"+setup, "-c",
		fmt.Sprintf("create subscription news connection 'host=/run/postgresql port=%d dbname=postgres' "+
			"publication news with (create_slot = false)", c.Port)))
}

// decode starts pg_recvlogical on a new slot.
func decode(t *testing.T, c *rig.Cluster) *exec.Cmd {
	c.SQL("select pg_create_logical_replication_slot('decode', 'test_decoding')")
	cmd := c.Command("pg_recvlogical", "-d", "postgres", "-S", "decode", "--start", "-f", c.DataDir+".changes")
	inBackground(t, cmd)
	awaitRow(t, c, "pg_stat_replication where application_name = 'pg_recvlogical' and state = 'streaming'")
	return cmd
}

// receiveWAL starts pg_receivewal on a new slot.
func receiveWAL(t *testing.T, c *rig.Cluster) *exec.Cmd {
	c.SQL("select pg_create_physical_replication_slot('receive')")
	rig.Sh(t, `install -d -o postgres "$1"`, c.DataDir+".wal")
	cmd := c.Command("pg_receivewal", "-S", "receive", "-D", c.DataDir+".wal")
	inBackground(t, cmd)
	awaitRow(t, c, "pg_stat_replication where application_name = 'pg_receivewal' and state = 'streaming'")
	return cmd
}

// neverConfirm is a logical client that reads and answers, but always with the same old position.
// The server measures lag only for a plug-in that reports its progress, which pgoutput does and test_decoding does not.
func neverConfirm(t *testing.T, c *rig.Cluster, plugin string) {
	options := ""
	if plugin == "pgoutput" {
		c.SQL("create publication stuck for all tables")
		options = " (proto_version '1', publication_names 'stuck')"
	}
	c.SQL(fmt.Sprintf("select pg_create_logical_replication_slot('%[1]s', '%[1]s')", plugin))
	conn, err := net.Dial("unix", fmt.Sprint("/run/postgresql/.s.PGSQL.", c.Port))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	send := func(kind, body string) error {
		_, err := conn.Write(append(binary.BigEndian.AppendUint32([]byte(kind), uint32(len(body)+4)), body...))
		return err
	}
	rig.Must(t, send("", "\x00\x03\x00\x00user\x00postgres\x00replication\x00database\x00\x00"))
	rig.Must(t, send("Q", "START_REPLICATION SLOT "+plugin+" LOGICAL 0/0"+options+"\x00"))
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	awaitRow(t, c, "pg_stat_replication join pg_replication_slots on pid = active_pid "+
		"where state = 'streaming' and slot_name = '"+plugin+"'")
	confirmed := c.SQL("select confirmed_flush_lsn - '0/0' from pg_replication_slots where slot_name = '" + plugin + "'")
	position, err := strconv.ParseInt(confirmed, 10, 64)
	rig.Must(t, err)
	go func() {
		for epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC); ; time.Sleep(time.Second) {
			status, _ := binary.Append([]byte("r"), binary.BigEndian, []int64{position, position, position, time.Since(epoch).Microseconds()})
			if send("d", string(status)+"\x00") != nil {
				return
			}
		}
	}()
}

func backupCalls(major int) (start, stop string) {
	if major < 15 {
		return "select pg_start_backup('secret', true, false)", "select labelfile from pg_stop_backup(false)"
	}
	return "select pg_backup_start('secret', true)", "select labelfile from pg_backup_stop()"
}

// busyWith is what a plan says that the cluster's restart would wait for, one "id: message" a line.
func busyWith(t *testing.T, c *rig.Cluster) (lines []string) {
	t.Helper()
	report := plan(t, "--pgdata", c.DataDir).Want(0, "planned")
	rig.Equal(t, "a user's SQL in the output", strings.Contains(report.Stdout+report.Stderr, "secret"), false)
	for _, f := range report.Findings {
		if slices.Contains([]string{"backup-running", "work-running", "work-unknown", "replay-paused", "stop-would-stall"}, f.ID) {
			lines = append(lines, f.ID+": "+f.Message)
		}
	}
	return lines
}

// wantBusy asserts exactly these findings, each given as "id: part of the message".
func wantBusy(t *testing.T, c *rig.Cluster, want ...string) {
	t.Helper()
	got := busyWith(t, c)
	missing := slices.DeleteFunc(slices.Clone(want), func(finding string) bool {
		id, part, _ := strings.Cut(finding, ": ")
		return slices.ContainsFunc(got, func(line string) bool {
			return strings.HasPrefix(line, id) && strings.Contains(line, part)
		})
	})
	if len(missing) > 0 || len(got) != len(want) {
		t.Errorf("%s is busy with:\n%s\nwant:\n%s", c.BinDir, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
