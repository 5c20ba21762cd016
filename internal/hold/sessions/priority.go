package sessions

import (
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// promptly runs work on a thread that gets a CPU as soon as it wakes. A busy client is between two transactions
// for some microseconds, in which it and its backend would otherwise have the CPUs. The thread ends with the work.
func promptly(work func()) {
	done := make(chan any)
	go func() {
		defer func() { done <- recover() }()
		runtime.LockOSThread()
		// On one CPU, the thread could keep another of the runtime's from releasing a lock that it spins on.
		if runtime.NumCPU() > 1 {
			attributes := unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1, Flags: unix.SCHED_FLAG_RESET_ON_FORK}
			_ = unix.SchedSetAttr(0, &attributes, 0) // a container or a cgroup may forbid it, and more moments are then missed
		}
		work()
	}()
	if value := <-done; value != nil {
		panic(value)
	}
}

// rest leaves the CPU to the server for at least as long as the last sweep has had it. time.Sleep takes a millisecond.
func rest(sweep time.Duration) {
	const shortest, longest = 20 * time.Microsecond, 20 * time.Millisecond
	duration := unix.NsecToTimespec(min(max(sweep, shortest), longest).Nanoseconds())
	// The runtime would hand our processor to another thread each time. Its signal to preempt ends the sleep.
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&duration)), 0, 0)
}
