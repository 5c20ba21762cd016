package bootloader

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

const (
	small = size.PageSize(2 * size.MB)
	large = size.PageSize(size.GB)
)

type files map[string]string

// host is a directory tree with stand-ins for its boot tools, and the state that the agent would keep.
type host struct {
	*testing.T
	root   safefile.Root
	tools  map[string]func(args []string) (stdout string, err error)
	ran    []string
	origin Origin
	// failAt, if positive, counts down to the write or tool run that does not happen.
	failAt int
}

var errKilled = errors.New("killed")

func newHost(t *testing.T, trees ...files) *host {
	h := &host{T: t, tools: map[string]func([]string) (string, error){}}
	h.root = safefile.Root{Dir: t.TempDir(), Around: func(_ string, change func() error) error {
		if h.failAt--; h.failAt == 0 {
			return errKilled
		}
		return change()
	}}
	for _, tree := range trees {
		for path, text := range tree {
			h.write(path, text)
		}
	}
	return h
}

func (h *host) Run(_ context.Context, spec command.Spec) (command.Result, error) {
	if spec.Args[0] != "unshare" {
		if h.failAt--; h.failAt == 0 {
			return command.Result{}, errKilled
		}
		h.ran = append(h.ran, strings.Join(spec.Args, " "))
	}
	tool := h.tools[spec.Args[0]]
	if tool == nil {
		h.Fatalf("ran %q", spec.Args)
	}
	stdout, err := tool(spec.Args[1:])
	return command.Result{Stdout: stdout}, err
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) write(path, text string) {
	h.must(os.MkdirAll(filepath.Dir(h.root.Path(path)), 0o755))
	h.must(os.WriteFile(h.root.Path(path), []byte(text), 0o644))
}

func (h *host) text(path string) string {
	data, _ := h.root.ReadFile(path)
	return string(data)
}

func (h *host) substitute(path, old, replacement string) {
	h.Helper()
	h.contains(h.text(path), old)
	h.write(path, strings.Replace(h.text(path), old, replacement, 1))
}

func (h *host) snapshot() files {
	tree := files{}
	h.must(filepath.WalkDir(h.root.Dir, func(path string, _ fs.DirEntry, err error) error {
		path = strings.TrimPrefix(path, h.root.Dir)
		tree[path] = h.text(path)
		return err
	}))
	return tree
}

func (h *host) read() Config { return Read(h.Context(), h.root, h, small) }

func throughJSON[T any](h *host, value T) (copied T) {
	data, err := json.Marshal(value)
	h.must(err)
	h.must(json.Unmarshal(data, &copied))
	return copied
}

func (h *host) plan(ours Counts) *Change {
	h.Helper()
	change, _, err := h.read().Plan(ours, h.origin)
	h.must(err)
	return change
}

// try plans and runs, storing the origin when the agent does.
func (h *host) try(ours Counts) error {
	change, origin, err := h.read().Plan(ours, h.origin)
	if err != nil {
		return err
	}
	if len(ours) > 0 {
		h.origin = throughJSON(h, origin)
	}
	if change != nil {
		if err := throughJSON(h, *change).Run(h.Context(), h.root, h); err != nil {
			return err
		}
	}
	h.origin = throughJSON(h, origin)
	return nil
}

// apply also checks that a second plan finds nothing to do.
func (h *host) apply(ours Counts) {
	h.Helper()
	h.must(h.try(ours))
	if change := h.plan(ours); change != nil {
		h.Fatalf("a second plan would %s", change.Summary())
	}
}

func (h *host) rollBackTo(want files) {
	h.Helper()
	h.apply(nil)
	h.unchangedSince(want)
	origin, err := json.Marshal(h.origin)
	h.must(err)
	h.equal(string(origin), "{}")
}

func (h *host) unchangedSince(want files) {
	h.Helper()
	got := h.snapshot()
	all := maps.Clone(got)
	maps.Copy(all, want)
	for path := range all {
		is, exists := got[path]
		if was, existed := want[path]; is != was || exists != existed {
			h.Errorf("%s is %q (exists: %t), want %q (exists: %t)", path, is, exists, was, existed)
		}
	}
}

func (h *host) equal(got, want string) {
	h.Helper()
	if got != want {
		h.Fatalf("got  %q\nwant %q", got, want)
	}
}

func (h *host) contains(got, want string) {
	h.Helper()
	if !strings.Contains(got, want) {
		h.Fatalf("%q lacks %q", got, want)
	}
}

func (h *host) fails(err error, want string) {
	h.Helper()
	if err == nil {
		h.Fatalf("no error, want one with %q", want)
	}
	h.contains(err.Error(), want)
}

// boots checks the line of every normal entry.
func (h *host) boots(want string) {
	h.Helper()
	c := h.read()
	h.equal(c.Why, "")
	h.equal(c.Cmdline, want)
	for _, e := range c.Entries {
		h.equal(e.Cmdline, want)
	}
}

func efiVariable(name, value string) files {
	data := "\x06\x00\x00\x00"
	for _, c := range value + "\x00" {
		data += string(c) + "\x00"
	}
	return files{"/sys/firmware/efi/efivars/" + name + "-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f": data}
}
