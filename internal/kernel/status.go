package kernel

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Status is the numbers on each line of a process's status file. procfs leaves out the groups.
type Status map[string][]int

// ReadStatus is empty for a process that has ended.
func ReadStatus(root safefile.Root, pid int) Status {
	status := Status{}
	for line := range strings.Lines(root.Text(fmt.Sprintf("/proc/%d/status", pid))) {
		name, values, _ := strings.Cut(line, ":")
		for value := range strings.FieldsSeq(values) {
			if n, err := strconv.Atoi(value); err == nil {
				status[name] = append(status[name], n)
			}
		}
	}
	return status
}

// User is the process's real ids, without a name.
func (s Status) User() (u safefile.User, known bool) {
	if len(s["Uid"]) == 0 || len(s["Gid"]) == 0 {
		return u, false
	}
	return safefile.User{UID: s["Uid"][0], GID: s["Gid"][0], Groups: s["Groups"]}, true
}
