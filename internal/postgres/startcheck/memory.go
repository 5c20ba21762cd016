package startcheck

import (
	"context"
	"regexp"
	"strconv"

	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/estimate"
	"github.com/pghuge/pghuge/internal/size"
)

var memoryTotals = regexp.MustCompile(`(?m)^(?:Mem|Swap)Total: +(\d+) kB`)

// checkMemory finds a segment that the kernel would refuse on pages of any size. The trial's own is small.
func (s *nextStart) checkMemory(context.Context) {
	buffers := estimate.Need(s.Config.Config).Buffers
	root := s.host.Root
	var total size.Bytes
	for _, m := range memoryTotals.FindAllStringSubmatch(root.Text("/proc/meminfo"), -1) {
		total += size.Bytes(parse.Int(m[1])) << 10
	}
	// A container's meminfo can show less than the kernel goes by, which a server that runs at this size proves.
	runsSo := s.Server != nil && s.Server.Segment.Length >= buffers
	tooLarge := total > 0 && buffers > total
	if tooLarge && !runsSo && root.Text("/proc/sys/vm/overcommit_memory") == "0" {
		s.fail("%s is more than the host's RAM and swap, %s", s.setting("shared_buffers", buffers), total)
	}
	limit, err := strconv.ParseInt(root.Text("/proc/sys/kernel/shmmax"), 10, 64)
	if err == nil && s.Config.Enum("shared_memory_type", "") == "sysv" && buffers > size.Bytes(limit) {
		s.fail("%s is more than kernel.shmmax, %s", s.setting("shared_buffers", buffers), size.Bytes(limit))
	}
}
