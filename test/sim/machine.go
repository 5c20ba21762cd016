package sim

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

// Machine is what a host has beyond one pool of 2MB pages. The zero value is nothing.
type Machine struct {
	// NoHugePages is a kernel without hugetlb.
	NoHugePages bool
	// Gigantic offers a pool of 1GB pages. It grants whatever is asked, and no server starts on it.
	Gigantic bool
	// NUMA has two nodes. Pages that are held lie on the first for as long as it has any.
	NUMA bool
	// GRUB is the boot loader. Without it, one that pghuge does not know passes the Arguments.
	GRUB      bool
	Arguments string
}

const (
	giganticDir = "/sys/kernel/mm/hugepages/hugepages-1048576kB/"
	grubMenu    = "/boot/grub/grub.cfg"
)

func nodeDir(node int) string {
	return fmt.Sprintf("/sys/devices/system/node/node%d/hugepages/hugepages-2048kB/", node)
}

func (h *Host) number(path string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(h.read(path)))
	return n
}

var (
	menuLine     = regexp.MustCompile(`linux /vmlinuz (.*)`)
	cmdlineCount = regexp.MustCompile(`hugepagesz=2M hugepages=(\d+)`)
)

func (h *Host) bootMachine() {
	cmdline := "root=/dev/vda1 ro " + h.Spec.Arguments
	if h.Spec.GRUB {
		cmdline = "BOOT_IMAGE=/vmlinuz " + menuLine.FindStringSubmatch(h.read(grubMenu))[1]
	}
	h.write("/proc/cmdline", strings.TrimSpace(cmdline)+"\n")
	h.remove("/sys/kernel/mm")
	if h.Spec.NoHugePages {
		h.Kernel.contiguous = 0
	}
	if h.Spec.Gigantic {
		for _, name := range []string{"nr", "free", "resv", "surplus"} {
			h.write(giganticDir+name+"_hugepages", "0\n")
		}
	}
}

// onCmdline is the count that the kernel's arguments reserve.
func (h *Host) onCmdline() int {
	if match := cmdlineCount.FindStringSubmatch(h.read("/proc/cmdline")); match != nil {
		return must(strconv.Atoi(match[1]))
	}
	return 0
}

// updateGrub has a real shell read the drop-ins, as update-grub does.
func (h *Host) updateGrub() {
	script := `for file; do . "$0$file"; done; echo $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT`
	shell := exec.Command("sh", append([]string{"-c", script, h.dir}, h.glob("/etc/default/grub.d/*.cfg")...)...)
	h.write(grubMenu, fmt.Sprintf("### BEGIN /etc/grub.d/10_linux ###\nmenuentry 'Debian' {\n"+
		"\tlinux /vmlinuz root=/dev/vda1 ro %s}\n### END /etc/grub.d/10_linux ###\n", must(shell.Output())))
}

func (h *Host) publishNodes() {
	if !h.Spec.NUMA {
		return
	}
	h.write("/sys/devices/system/node/has_memory", "0-1\n")
	held := h.held()
	for node, pages := range []int{h.Kernel.Pages - h.Kernel.onSecondNode, h.Kernel.onSecondNode} {
		for name, n := range map[string]int{"nr": pages, "free": max(pages-held, 0), "surplus": 0} {
			h.write(nodeDir(node)+name+"_hugepages", fmt.Sprintln(n))
		}
		held = max(held-pages, 0)
	}
}

// meminfo takes all memory that is used outside the pool to be committed. There is no swap to count.
func (h *Host) meminfo() string {
	outside := h.Kernel.RAM - h.total()*pageMB
	return fmt.Sprintf("MemTotal: %d kB\nMemAvailable: %d kB\nCommitLimit: %d kB\nCommitted_AS: %d kB\n",
		h.Kernel.RAM<<10, h.available()<<10, outside<<10*h.number("/proc/sys/vm/overcommit_ratio")/100,
		(outside-h.available())<<10)
}
