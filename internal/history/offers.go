package history

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
)

// Noted is what is stored of the offer of the cluster in a data directory. It is empty if nothing is.
func (h *History) Noted(dataDir string) cluster.Noted {
	if i := slices.IndexFunc(h.offers, func(n cluster.Noted) bool { return n.DataDir == dataDir }); i >= 0 {
		return h.offers[i]
	}
	return cluster.Noted{DataDir: dataDir}
}

// SaveNoted replaces that, in memory even if it cannot on disk.
func (h *History) SaveNoted(noted cluster.Noted) error {
	if reflect.DeepEqual(noted, h.Noted(noted.DataDir)) {
		return nil
	}
	h.offers = slices.DeleteFunc(h.offers, func(n cluster.Noted) bool { return n.DataDir == noted.DataDir })
	saysSomething := len(noted.Services)+len(noted.Lost) > 0 || noted.NoLogin || noted.Route != cluster.Route{}
	if saysSomething {
		h.offers = append(h.offers, noted)
	}
	if len(h.offers) == 0 {
		return h.SaveOffers(nil)
	}
	slices.SortFunc(h.offers, func(a, b cluster.Noted) int { return strings.Compare(a.DataDir, b.DataDir) })
	return h.SaveOffers(h.offers)
}
