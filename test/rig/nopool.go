package rig

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// denyHugePages has every request for huge pages, by this process and its descendants, fail as it does in an empty pool.
// A server with huge_pages = try would otherwise take the pages of a test in another sandbox.
func denyHugePages() error {
	const (
		load    = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		ifEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ifSet   = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
		answer  = unix.BPF_RET | unix.BPF_K
		// Offsets in struct seccomp_data, on a little-endian machine.
		number, thirdArgument, fourthArgument = 0, 32, 40
		shmHugeTLB                            = 0o4000
	)
	// Jt and Jf are how many instructions to skip if the condition is true, and if it is false.
	filter := []unix.SockFilter{
		{Code: load, K: number},
		{Code: ifEqual, K: unix.SYS_MMAP, Jf: 2},
		{Code: load, K: fourthArgument},
		{Code: ifSet, K: unix.MAP_HUGETLB, Jt: 3, Jf: 4},
		{Code: ifEqual, K: unix.SYS_SHMGET, Jf: 3},
		{Code: load, K: thirdArgument},
		{Code: ifSet, K: shmHugeTLB, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOMEM)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	runtime.KeepAlive(filter)
	if errno != 0 {
		return fmt.Errorf("cannot keep the tests off the pool: %w", errno)
	}
	return nil
}
