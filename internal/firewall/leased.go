package firewall

import (
	"strings"

	"github.com/google/nftables"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Leased asks the kernel whether a table whose name begins with prefix drops packets now, in a process's network namespace.
func Leased(root safefile.Root, pid int, prefix string) (leased bool) {
	t, err := open(root, pid, prefix)
	if err != nil {
		return false
	}
	_ = t.inTime(func() error { // what cannot be read holds nobody for certain
		tables, err := t.conn.ListTablesOfFamily(nftables.TableFamilyINet)
		for _, table := range tables {
			if strings.HasPrefix(table.Name, prefix) && !leased {
				ports, _ := t.conn.GetSetElements(&nftables.Set{Table: table, Name: "leased"})
				leased = len(ports) > 0
			}
		}
		return err
	})
	go func() { _ = t.conn.CloseLasting() }()
	return leased
}
