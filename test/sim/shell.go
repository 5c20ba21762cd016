package sim

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// Type runs one command other than pghuge, as root types it. It knows only the forms that would work on a real host.
func (h *Host) Type(line string) error {
	line, asOwner := strings.CutPrefix(line, "runuser -u "+h.Owner+" -- ")
	if last := strings.LastIndex(line, " "); strings.HasPrefix(line, "sed ") {
		return exec.Command("sh", "-c", line[:last]+` "$0"`, h.dir+line[last+1:]).Run()
	}
	for _, c := range h.Clusters {
		words := strings.Fields(line)
		switch {
		case c.unit != nil && !asOwner && line == "systemctl restart "+c.unit.name:
			c.stop()
			c.startUnit(Fault{})
		case c.unit == nil && line == "pg_ctlcluster 17 "+c.debian+" start",
			asOwner && slices.Equal(words[:min(4, len(words))], []string{c.binDir + "/pg_ctl", "start", "-D", c.DataDir}):
			_ = c.start(1, loginCgroup)
		default:
			continue
		}
		if !c.Up() {
			return fmt.Errorf("%s did not start: %s", c.Name, h.read(c.logFile))
		}
		return nil
	}
	return fmt.Errorf("the host knows no command %q", line)
}
