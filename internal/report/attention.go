package report

import "github.com/pghuge/pghuge/internal/finding"

// Attention marks an error that leaves something for a person to put right.
func Attention(id finding.ID, err error) error { return failure{id, exitAttention, err} }
