package actions

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/plan"
)

// absent stands for no file in the tables.
const absent = "<absent>"

func content(text string) Content {
	if text == absent {
		return nil
	}
	return append(Content{}, text...)
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func hostWith(t *testing.T, files map[string]string) *Env {
	root := safefile.Root{Dir: t.TempDir()}
	for path, text := range files {
		if text != absent {
			must(t, os.MkdirAll(root.Path(path[:strings.LastIndex(path, "/")]), 0o755),
				os.WriteFile(root.Path(path), []byte(text), 0o644))
		}
	}
	h := &Env{Host: machine.Host{Root: root}, Locks: &plan.Locks{Root: root},
		Waiting: func(string) {}}
	t.Cleanup(h.Close)
	return h
}

func TestAFileStepComparesBeforeItWrites(t *testing.T) {
	const path = "/etc/x.d/ours.conf"
	for name, c := range map[string]struct {
		before, after, now string
		err                error
	}{
		"create":                {absent, "new", absent, nil},
		"edit":                  {"old", "new", "old", nil},
		"remove":                {"old", absent, "old", nil},
		"already done":          {"old", "new", "new", nil},
		"edited since":          {"old", "new", "theirs", plan.ErrDrift},
		"created empty since":   {absent, "new", "", plan.ErrDrift},
		"edited before removal": {"old", absent, "theirs", plan.ErrDrift},
	} {
		h := hostWith(t, map[string]string{path: c.now})
		err := (&File{Path: path, Before: content(c.before), After: content(c.after)}).Run(t.Context(), h)
		want := c.after
		if c.err != nil {
			want = c.now
		}
		if got, _ := ReadContent(h.Root, path); !errors.Is(err, c.err) || !got.Same(content(want)) {
			t.Errorf("%s: got %q, %v; want %q, %v", name, got, err, want, c.err)
		}
	}
}

func TestOurDirectoryStaysIfOthersUseIt(t *testing.T) {
	for _, theirs := range []string{absent, "theirs"} {
		h := hostWith(t, map[string]string{"/x.d/ours": "x", "/x.d/theirs": theirs})
		must(t, (&File{Path: "/x.d/ours", Before: content("x"), OwnDir: true}).Run(t.Context(), h))
		if exists := h.Root.Exists("/x.d"); exists != (theirs != absent) {
			t.Errorf("with their file %s, the directory exists: %t", theirs, exists)
		}
	}
}

func TestRevertKeepsOtherPeoplesEdits(t *testing.T) {
	for name, c := range map[string]struct{ before, after, today, want string }{
		"our file, untouched":        {absent, "n = 1\n", "n = 1\n", absent},
		"our edit, untouched":        {"a\r\nn = 1", "a\r\n#n = 1", "a\r\n#n = 1", "a\r\nn = 1"},
		"our removal, untouched":     {"n = 1\n", absent, absent, "n = 1\n"},
		"never written":              {"n = 1\n", "n = 2\n", "n = 1\n", "n = 1\n"},
		"deleted by them":            {"n = 1\n", "n = 2\n", absent, absent},
		"they added to our file":     {absent, "# ours\nn = 1\n", "# ours\na\nn = 1\n\nb", "a\n\nb"},
		"they changed our value":     {absent, "# ours\nn = 1\n", "# ours\nn = 9\n", "n = 9\n"},
		"they moved and indented it": {"a\nn = 1\n", "a\n#n = 1\n", "  #n = 1\nb\na\n", "n = 1\nb\na\n"},
		"they added a last line":     {"n = 1", "#n = 1", "#n = 1\nb\n", "n = 1\nb\n"},
		"they removed one of two":    {"n = 1\na\nn = 2\n", "#n = 1\na\n#n = 2\n", "a\n#n = 2\n", "a\nn = 2\n"},
		"they made the file anew":    {"n = 1\n", absent, "b\n", "b\n"},
	} {
		step := File{Before: content(c.before), After: content(c.after)}
		if got := step.Revert(content(c.today)); !got.Same(content(c.want)) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
