//go:build vm

package guest

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/lab"
)

func TestLabGuestRunsPostgreSQL17OnLinux7(t *testing.T) {
	t.Parallel()
	vm := lab.Start(t)

	for _, check := range []struct{ what, script, prefix string }{
		{"the kernel", "uname -r", "7."},
		{"systemd's state", "systemctl is-system-running", "running"},
		// Only GRUB puts BOOT_IMAGE on the command line.
		{"the command line", "cat /proc/cmdline", "BOOT_IMAGE=/boot/vmlinuz-"},
		{"the cluster's unit", "systemctl is-active postgresql@17-main", "active"},
		{"the server's version", "runuser -u postgres -- psql -XAtc 'show server_version'", "17."},
	} {
		if got := vm.Run(check.script); !strings.HasPrefix(got, check.prefix) {
			t.Errorf("%s is %q, want it to start with %q", check.what, got, check.prefix)
		}
	}
}

func TestStatusFindsLazyPreemptionInEachOfItsSources(t *testing.T) {
	g := startVM(t)
	g.wantOutput("pghuge status", "preemption lazy, from /sys/kernel/debug/sched/preempt")
	g.wantOutput("setpriv --reuid nobody --regid nogroup --clear-groups pghuge status",
		"preemption lazy, from the kernel's build configuration")
	g.wantOutput("umount /sys/kernel/debug; pghuge status", "preemption lazy, from the kernel's log")
}
