package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// Debs returns a directory with some of Debian's packages, and what else the lab's system needs for them.
func Debs(t testing.TB, packages ...string) string {
	t.Helper()
	cache, err := cacheDir()
	rig.Must(t, err)
	tree, err := ensureTree(cache, t.Logf)
	rig.Must(t, err)
	scripts, err := readScripts(recipe, "recipe/debs.sh")
	rig.Must(t, err)
	dir := image(filepath.Join(cache, cacheKey("debs", string(tree), fmt.Sprint(scripts, packages))))
	rig.Must(t, buildOnce(string(dir), func(partial string) error {
		if err := os.Symlink(string(tree), image(partial).path("tree")); err != nil {
			return err
		}
		if err := os.WriteFile(image(partial).path("wanted"), []byte(strings.Join(packages, "\n")), 0o644); err != nil {
			return err
		}
		return runScripts(image(partial), scripts, t.Logf, "debs.sh")
	}))
	return dir.path("debs")
}
