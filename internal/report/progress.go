package report

import (
	"io"
	"sync"
	"time"
)

// Progress tells of each step as it runs, and of a slow one every few seconds.
// It prints whole lines, which read the same on a terminal and in a log.
type Progress struct {
	w io.Writer

	mutex sync.Mutex
	what  string
	// stop ends the reporting of the current step, and is nil between steps.
	stop func()
}

const (
	firstReport = 2 * time.Second
	laterReport = 10 * time.Second
)

// NewProgress reports to w.
func NewProgress(w io.Writer) *Progress { return &Progress{w: w} }

// Begin starts a step, and ends the one before.
func (p *Progress) Begin(label string) {
	p.End()
	say(p.w, "%s\n", printable(label))
	p.Waiting("working")
	done := make(chan struct{})
	stopped := make(chan struct{})
	p.stop = func() {
		close(done)
		<-stopped
	}
	go func() {
		defer close(stopped)
		began := time.Now()
		for wait := firstReport; ; wait = laterReport {
			select {
			case <-done:
				return
			case <-time.After(wait):
			}
			p.mutex.Lock()
			say(p.w, "      %s (%s)\n", p.what, time.Since(began).Round(time.Second))
			p.mutex.Unlock()
		}
	}()
}

// Waiting says what the current step is busy with.
func (p *Progress) Waiting(what string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.what = what
}

// End stops reporting the current step.
func (p *Progress) End() {
	if p.stop != nil {
		p.stop()
		p.stop = nil
	}
}
