package report

import (
	"io"
	"slices"
	"sync"
)

// Backlog does output in order, and makes nobody wait for it: a terminal may be stopped, and a pipe or journald full,
// while a server is down. The zero value is ready.
type Backlog struct {
	mutex sync.Mutex
	// last is closed once all that has been added is done. It is nil at first.
	last chan struct{}
}

// Add has write called after all that was added before.
func (b *Backlog) Add(write func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	before := b.last
	done := make(chan struct{})
	b.last = done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		write()
	}()
}

// Wait returns once all that has been added is done.
func (b *Backlog) Wait() {
	done := make(chan struct{})
	b.Add(func() { close(done) })
	<-done
}

// Writer writes to w by way of the backlog.
func (b *Backlog) Writer(w io.Writer) io.Writer { return backlogWriter{b, w} }

type backlogWriter struct {
	backlog *Backlog
	w       io.Writer
}

func (bw backlogWriter) Write(data []byte) (int, error) {
	data = slices.Clone(data)
	bw.backlog.Add(func() { _, _ = bw.w.Write(data) })
	return len(data), nil
}
