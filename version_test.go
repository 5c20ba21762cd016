package pghuge

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheAnsibleCollectionHasTheSameVersion(t *testing.T) {
	galaxy := rig.Read(t, "packaging/ansible/galaxy.yml")
	rig.Equal(t, "galaxy.yml having the version "+Version(), strings.Contains(galaxy, "\nversion: "+Version()+"\n"), true)
}
