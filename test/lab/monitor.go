package lab

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// monitor speaks QMP, QEMU's control protocol.
type monitor struct {
	conn    net.Conn
	replies *json.Decoder
}

// newMonitor returns a monitor and the socket to hand to QEMU.
func newMonitor() (*monitor, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "qmp"), os.NewFile(uintptr(fds[1]), "qmp")
	conn, err := net.FileConn(ours)
	_ = ours.Close() // conn has its own descriptor
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return &monitor{conn: conn, replies: json.NewDecoder(conn)}, theirs, nil
}

// call runs a command and decodes its answer into result, unless that is nil.
func (m *monitor) call(command string, args map[string]any, result any) error {
	if err := m.conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	request := struct {
		Execute   string         `json:"execute"`
		Arguments map[string]any `json:"arguments,omitempty"`
	}{command, args}
	if err := json.NewEncoder(m.conn).Encode(request); err != nil {
		return fmt.Errorf("cannot send %s to QEMU: %w", command, err)
	}
	for {
		// The greeting and events have neither field.
		var reply struct {
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		switch err := m.replies.Decode(&reply); {
		case err != nil:
			return fmt.Errorf("no answer from QEMU to %s: %w", command, err)
		case reply.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s", command, reply.Error.Desc)
		case reply.Return != nil && result == nil:
			return nil
		case reply.Return != nil:
			return json.Unmarshal(reply.Return, result)
		}
	}
}

var forwardedPort = regexp.MustCompile(`HOST_FORWARD\]\s+\d+\s+127\.0\.0\.1\s+(\d+)`)

// sshPort returns the host port that the kernel chose for the guest's sshd.
func (m *monitor) sshPort() (int, error) {
	var table string
	if err := m.call("human-monitor-command", map[string]any{"command-line": "info usernet"}, &table); err != nil {
		return 0, err
	}
	match := forwardedPort.FindStringSubmatch(table)
	if match == nil {
		return 0, fmt.Errorf("QEMU forwards no port:\n%s", table)
	}
	return strconv.Atoi(match[1])
}

// saveMemory stops the guest for good and writes its state to a file in QEMU's directory.
func (m *monitor) saveMemory(file string) error {
	if err := m.call("stop", nil, nil); err != nil {
		return err
	}
	// The default is a 128 MiB/s limit, meant for networks.
	if err := m.call("migrate-set-parameters", map[string]any{"max-bandwidth": 1 << 40}, nil); err != nil {
		return err
	}
	if err := m.call("migrate", map[string]any{"uri": "exec:cat >" + file}, nil); err != nil {
		return err
	}
	return m.awaitMigration()
}

// restoreMemory resumes a guest from saveMemory's file. QEMU must have "-incoming defer".
func (m *monitor) restoreMemory(path string) error {
	if err := m.call("migrate-incoming", map[string]any{"uri": "exec:cat " + quote(path)}, nil); err != nil {
		return err
	}
	if err := m.awaitMigration(); err != nil {
		return err
	}
	return m.call("cont", nil, nil)
}

func (m *monitor) awaitMigration() error {
	return poll("QEMU to move the guest's memory", bootTimeout, func() (bool, error) {
		var migration struct {
			Status string
			Error  string `json:"error-desc"`
		}
		if err := m.call("query-migrate", nil, &migration); err != nil {
			return false, err
		}
		if migration.Status == "failed" {
			return false, fmt.Errorf("cannot move the guest's memory: %s", migration.Error)
		}
		return migration.Status == "completed", nil
	})
}

func (m *monitor) close() {
	_ = m.conn.Close() // QEMU is gone or going
}
