package sim

import (
	"strings"
	"syscall"
)

// FaultKind is what goes wrong.
type FaultKind string

// The kinds.
const (
	// Crash kills pghuge just before or just after a change.
	Crash FaultKind = "crash"
	// Failure has one change fail.
	Failure FaultKind = "failure"
	// DiskFull has a write fail, and every one after it.
	DiskFull FaultKind = "full disk"
	// StartFails has a postmaster give up once, and StopHangs one outlast any timeout.
	StartFails FaultKind = "failing start"
	StopHangs  FaultKind = "hanging stop"
	// NoStreaming keeps a standby that has started from its primary, until the host settles.
	NoStreaming FaultKind = "no streaming"
	// These three strike during a server's checkpoint, between the plan and the stop.
	WorkBegins    FaultKind = "work begins"
	BriefWork     FaultKind = "brief work begins"
	DefectAppears FaultKind = "a defect appears"
)

// Change is a class of changes that pghuge makes.
type Change string

// The classes.
const (
	Write  Change = "write"
	Resize Change = "resize"
	// Control is a request to stop, start or reload a server.
	Control Change = "control"
)

// Fault strikes one run of pghuge once. The zero value never does.
type Fault struct {
	Kind FaultKind
	// Only, if set, narrows a Crash or a Failure to one class.
	Only Change
	// Skip is how many chances it lets pass.
	Skip int
	// WatchdogToo has a Crash kill the watchdog as well.
	WatchdogToo bool
}

// strikes gives a fault of this kind one chance. p is nil while the operator acts.
func (p *Process) strikes(kind FaultKind, where string) bool {
	if p == nil || p.Fault.Kind != kind {
		return false
	}
	p.moments++
	if p.moments != p.Fault.Skip+1 {
		return false
	}
	p.Struck = where
	return true
}

func (p *Process) aimsAt(class Change) bool { return p.Fault.Only == "" || p.Fault.Only == class }

func (p *Process) refuses(class Change, what string) bool {
	if p.Fault.Kind == DiskFull && class == Write && strings.HasPrefix(what, "/") {
		return p.Struck != "" || p.strikes(DiskFull, what)
	}
	return p.aimsAt(class) && p.strikes(Failure, what)
}

// change makes one change for pghuge, unless the fault has its way.
func (p *Process) change(class Change, what string, do func() error) error {
	mayCrash := func(when string) {
		if p.aimsAt(class) && p.strikes(Crash, when+what) {
			p.killed.Store(true)
		}
		p.live()
	}
	p.live()
	mayCrash("before ")
	if p.refuses(class, what) {
		return syscall.ENOSPC
	}
	err := do()
	mayCrash("after ")
	return err
}
