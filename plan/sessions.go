package plan

import (
	"cmp"
	"slices"
)

// Sessions is a server's connections of one name and address. The name is whatever their client has chosen.
type Sessions struct {
	ApplicationName string `json:"application_name"`
	// Address is "[local]" for a Unix socket.
	Address string `json:"address"`
	Count   int    `json:"count"`
	// InTransaction counts those that had a transaction open when they were cut.
	InTransaction int `json:"in_transaction"`
}

// Tally adds up the entries of each name and address, and puts the largest first. It never returns nil.
func Tally(entries []Sessions) []Sessions {
	sums := []Sessions{}
	places := map[[2]string]int{}
	for _, entry := range entries {
		key := [2]string{entry.ApplicationName, entry.Address}
		place, listed := places[key]
		if !listed {
			places[key] = len(sums)
			sums = append(sums, entry)
			continue
		}
		sums[place].Count += entry.Count
		sums[place].InTransaction += entry.InTransaction
	}
	slices.SortFunc(sums, func(a, b Sessions) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.ApplicationName, b.ApplicationName), cmp.Compare(a.Address, b.Address))
	})
	return sums
}
