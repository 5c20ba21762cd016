package safefile

import (
	"os"
	"testing"
)

// Root can store a label where SELinux is off. What the labels permit is tested in a guest that enforces them.
const modelLabel = "system_u:object_r:etc_t:s0\x00"

func wantModelLabel(t *testing.T, r Root, want map[string]bool) {
	t.Helper()
	for path, labelled := range want {
		if got := string(r.label(path)); (got == modelLabel) != labelled {
			t.Errorf("%s has the label %q; want the model's: %v", path, got, labelled)
		}
	}
}

func TestPutLikeLabelsTheFileAndItsDirectoryAlone(t *testing.T) {
	r := sharedTree(t)
	setXattr(t, r, "/etc", labelAttribute, []byte(modelLabel))
	must(t, r.PutLike("/vault/new", []byte("new"), 0o644, "/etc"), r.PutLike("/pg/new", []byte("new"), 0o644, "/absent"))
	holds(t, r, "/vault/new", "new")
	holds(t, r, "/pg/new", "new")
	wantModelLabel(t, r, map[string]bool{"/vault": true, "/vault/new": true, "/vault/conf": false, "/pg/new": false})
}

func TestLabelLikeLabelsATreeAndFollowsNoLink(t *testing.T) {
	r := sharedTree(t)
	setXattr(t, r, "/etc", labelAttribute, []byte(modelLabel))
	must(t, os.Symlink("../vault/conf", r.Path("/pg/link")))
	r.LabelLike(r.Path("/pg"), "/etc")
	wantModelLabel(t, r, map[string]bool{"/pg": true, "/pg/conf": true, "/vault/conf": false})
}
