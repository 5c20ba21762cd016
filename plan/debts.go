package plan

import (
	"errors"
	"io/fs"
	"path/filepath"
)

const debtsFile = "debts.json"

type storedDebts struct {
	Format int `json:"format"`
	Debts  any `json:"debts"`
}

// LoadDebts reads what SaveDebts wrote into a pointer, and leaves it alone if nothing is pending.
func (j *Journal[S]) LoadDebts(into any) error {
	if err := j.read(debtsFile, &storedDebts{Debts: into}); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// SaveDebts stores what a run has opened outside its steps, and that any later run must close. nil is nothing.
func (j *Journal[S]) SaveDebts(debts any) error {
	if debts == nil {
		return j.root.Remove(filepath.Join(j.dir, debtsFile))
	}
	return j.write(debtsFile, storedDebts{format, debts})
}
