package kernel

import "github.com/pghuge/pghuge/internal/size"

// Budget is what the pools must leave to the rest of the host.
type Budget struct {
	// MaxPercent bounds all pools together, and MinFree must stay available.
	MaxPercent int64
	MinFree    size.Bytes
}

// Whatever the policy, this much is left for the host to stay reachable.
const (
	MostPercent = 95
	leastFree   = 128 * size.MB
)

// Waived is the budget without the operator's margins, for pools that grow by so much.
// A small growth has to leave only as much again.
func (b Budget) Waived(growth size.Bytes) Budget {
	return Budget{MaxPercent: max(b.MaxPercent, MostPercent), MinFree: min(b.MinFree, leastFree, growth)}
}

// AllowsShare reports whether the pools together may take this much of RAM.
func (b Budget) AllowsShare(pools, ram size.Bytes) bool {
	return pools*100 <= ram*size.Bytes(b.MaxPercent)
}

// AllowsTaking reports whether enough stays once this much is taken of what is available.
func (b Budget) AllowsTaking(taken, available size.Bytes) bool { return available-taken >= b.MinFree }

// LeastRAM is the smallest host that may have these pools, while all its other memory is free.
func (b Budget) LeastRAM(pools size.Bytes) size.Bytes {
	return max(pools*100/size.Bytes(b.MaxPercent), pools+b.MinFree)
}

// AllowsCommit guards strict overcommit: a growing pool lowers the limit at once, and past it nothing can fork.
func (b Budget) AllowsCommit(m Memory, committed, growth size.Bytes) bool {
	return !m.Strict || b.AllowsTaking(committed, m.CommitLimitAfter(growth))
}

// CommitLimitAfter is the commit limit once the pools have grown.
func (m Memory) CommitLimitAfter(growth size.Bytes) size.Bytes {
	return m.CommitLimit - growth*size.Bytes(m.CommitRatio)/100
}
