package kernel

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// maxNodes is the kernel's own ceiling.
const maxNodes = 1024

// ParseNodes reads a list such as "0-1,3" or "0 2". Anything else, "all" included, gives nil.
func ParseNodes(list string) []Node {
	var nodes []Node
	for _, part := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil {
			return nil
		}
		if first > last || last >= maxNodes {
			return nil
		}
		for node := first; node <= last; node++ {
			nodes = append(nodes, Node(node))
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// barredNodes picks those of the nodes that this process's cpuset leaves out.
func barredNodes(root safefile.Root, nodes []Node) (barred []Node) {
	if len(nodes) < 2 {
		return nil
	}
	if list := proc.Self(root).Status().MemoryNodes(); list != "" {
		allowed := ParseNodes(list)
		for _, node := range nodes {
			if !slices.Contains(allowed, node) {
				barred = append(barred, node)
			}
		}
	}
	return barred
}
