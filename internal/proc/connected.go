package proc

import "github.com/prometheus/procfs"

// PortsConnectedTo has the local ports of a user's TCP connections to a port, in the process's network namespace.
func (p Process) PortsConnectedTo(port, uid int) map[int]bool {
	tree, err := procfs.NewFS(p.root.Path(p.dir))
	if err != nil {
		return nil
	}
	v4, _ := tree.NetTCP()  //nolint:staticcheck // its successor, netlink, cannot be read from a file tree
	v6, _ := tree.NetTCP6() //nolint:staticcheck // the same
	ports := map[int]bool{}
	for _, row := range append(v4, v6...) {
		if int(row.RemPort) == port && int(row.UID) == uid {
			ports[int(row.LocalPort)] = true
		}
	}
	return ports
}
