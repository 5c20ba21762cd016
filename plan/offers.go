package plan

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/pghuge/pghuge/internal/stored"
)

const offersFile = "offers.json"

type storedOffers struct {
	Format int `json:"format"`
	Offers any `json:"offers"`
}

// LoadOffers reads what SaveOffers wrote into a pointer, and leaves it alone if nothing is stored.
func (j *Journal[S]) LoadOffers(into any) error {
	if err := j.read(offersFile, &storedOffers{Offers: into}); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// SaveOffers stores what the servers are to offer after their restarts, unless that is what is stored. nil is nothing.
func (j *Journal[S]) SaveOffers(offers any) error {
	path := filepath.Join(j.dir, offersFile)
	if offers == nil {
		return j.root.Remove(path)
	}
	value := storedOffers{format, offers}
	if old, _ := j.root.ReadFile(path); string(old) == string(stored.File(value)) {
		return nil
	}
	return j.write(offersFile, value)
}
