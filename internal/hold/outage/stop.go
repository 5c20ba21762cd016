package outage

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

// Stop says that pghuge has stopped a server, and is the only reason for which it starts one.
type Stop struct {
	// LastStart is that of the postmaster that was stopped. It is zero where an earlier release stopped it.
	LastStart time.Time `json:"last_start,omitzero"`
}

// unsentDir has a file for each recorded stop that has not been sent. The record has to be on disk before clients
// are held, which can be long before the stop. Removing a file from /run neither waits for a disk nor needs room.
const unsentDir = "/run/pghuge-unsent"

func unsentFile(i cluster.Instance) string {
	return fmt.Sprintf("%s/%x", unsentDir, sha256.Sum256([]byte(i.DataDir)))
}

// PlanStop makes a Stop that does not count until ConfirmStop is called.
func PlanStop(h machine.Host, i cluster.Instance) (*Stop, error) {
	if err := h.Root.MakeDir(unsentDir, 0o700); err != nil {
		return nil, err
	}
	if err := h.Root.Put(unsentFile(i), nil, 0o600); err != nil {
		return nil, err
	}
	return &Stop{LastStart: postmaster.LastStart(h, i)}, nil
}

// ConfirmStop is called just before the stop is sent.
func ConfirmStop(h machine.Host, i cluster.Instance) error { return h.Root.Remove(unsentFile(i)) }

// Stands reports whether the stop was sent, and the server is not down for a later one of someone else's.
func (s *Stop) Stands(h machine.Host, i cluster.Instance) bool {
	if s == nil {
		return false
	}
	if !s.LastStart.IsZero() && h.Root.Exists(unsentFile(i)) {
		return false
	}
	return postmaster.Find(h, i) != nil || !postmaster.CameUpSince(h, i, s.LastStart)
}
