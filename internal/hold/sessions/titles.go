package sessions

import (
	"bytes"
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// titles sees a session's state in its process's title, and ends it with the signal of pg_terminate_backend.
// Only a microsecond lies between the two. A client needs far longer to have a BEGIN answered.
type titles struct {
	root     safefile.Root
	inBackup func(pid int) bool
	readers  map[int]proc.TitleReader
	buffer   [512]byte
}

func newTitles(root safefile.Root, inBackup func(pid int) bool) *titles {
	return &titles{root: root, inBackup: inBackup, readers: map[int]proc.TitleReader{}}
}

func (t *titles) sweep(_ context.Context, sessions []*session, due func(*session) bool) error {
	began := time.Now()
	for _, s := range sessions {
		t.visit(s, due(s))
		if reader, isOpen := t.readers[s.PID]; isOpen && s.isOver() {
			reader.Close()
			delete(t.readers, s.PID)
		}
	}
	rest(time.Since(began))
	return nil
}

func (t *titles) visit(s *session, due bool) {
	s.state = t.state(s)
	if s.state != idle || !due {
		return
	}
	if t.inBackup(s.PID) {
		s.mayEnd = false
		return
	}
	s.state = t.state(s) // the look for a backup has taken a while
	if s.state != idle {
		return
	}
	if unix.Kill(s.PID, unix.SIGTERM) != nil {
		s.mayEnd = false
		return
	}
	s.state = ended
}

func (t *titles) state(s *session) state {
	reader, isOpen := t.readers[s.PID]
	if !isOpen {
		var err error
		if reader, err = proc.Of(t.root, s.PID).OpenTitle(); err != nil {
			return left
		}
		t.readers[s.PID] = reader
	}
	return stateInTitle(reader.Read(t.buffer[:]))
}

// stateInTitle uses no pattern, which would take longer than all else. A commit that waits for a standby is not idle.
func stateInTitle(title []byte) state {
	switch {
	case len(title) == 0:
		return left
	case bytes.HasSuffix(title, []byte(") idle")), bytes.HasSuffix(title, []byte(" [local] idle")):
		return idle
	}
	return inTransaction
}

func (t *titles) close() {
	for _, reader := range t.readers {
		reader.Close()
	}
}
