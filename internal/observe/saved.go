package observe

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/policies"
)

// format is the version of saved facts. New fields keep it; anything that an older release would misread raises it.
const format = 1

type savedFacts struct {
	Format int            `json:"format"`
	Facts  policies.Facts `json:"facts"`
}

// Encode saves all that a decision reads. An error keeps only its text.
// The result holds whole configuration files and environments, with any passwords in them.
func Encode(f policies.Facts) []byte { return stored.File(savedFacts{format, f}) }

// Decode reads what Encode wrote.
func Decode(data []byte) (policies.Facts, error) {
	var saved savedFacts
	// A field of the wrong type does not keep the format number from being read.
	err := stored.Unmarshal(data, &saved)
	switch {
	case saved.Format > format:
		err = fmt.Errorf("they have format %d, and this pghuge reads up to %d: upgrade pghuge", saved.Format, format)
	case saved.Format < 1:
		err = cmp.Or(err, errors.New("they have no format number"))
	}
	if err != nil {
		return policies.Facts{}, fmt.Errorf("cannot read the saved facts: %w", err)
	}
	return saved.Facts, nil
}
