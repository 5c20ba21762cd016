//go:build vm

// Package vm holds the tests that need a real guest: systemd, a boot loader, reboots.
// Run scripts/setup-vm.sh once, then, as root:
//
//	go test -tags vm -timeout 40m ./test/vm
//
// Every test calls t.Parallel and then lab.Start, which limits how many guests run at once.
package vm
