package lab

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// Read returns a guest file's exact content.
func (vm *VM) Read(guestPath string) string {
	vm.t.Helper()
	content, err := vm.shell().output("exec cat -- "+quote(guestPath), nil)
	if err != nil {
		vm.t.Fatalf("cannot read %s in the guest: %v", guestPath, err)
	}
	return content
}

// Write sets a guest file's content and permissions, and makes missing directories.
// A file that exists keeps its owner; a new one is root's.
func (vm *VM) Write(guestPath, content string, mode fs.FileMode) {
	vm.t.Helper()
	command := fmt.Sprintf("mkdir -p -- %s && cat >%s && exec chmod %o -- %[2]s",
		quote(path.Dir(guestPath)), quote(guestPath), mode.Perm())
	vm.send(guestPath, command, strings.NewReader(content))
}

// Copy is Write with the content and permissions of a host file.
func (vm *VM) Copy(hostPath, guestPath string) {
	vm.t.Helper()
	info, err := os.Stat(hostPath)
	vm.must(err)
	content, err := os.ReadFile(hostPath)
	vm.must(err)
	vm.Write(guestPath, string(content), info.Mode())
}

// CopyTree merges hostDir into guestDir, with root as the owner. Directories that exist keep
// their modes, and links to directories stay links, so a staged install can be copied to "/".
func (vm *VM) CopyTree(hostDir, guestDir string) {
	vm.t.Helper()
	var archive bytes.Buffer
	vm.must(writeArchive(&archive, hostDir))
	command := fmt.Sprintf("mkdir -p -- %s && exec tar --extract --directory %[1]s"+
		" --no-same-owner --no-overwrite-dir --keep-directory-symlink --touch", quote(guestDir))
	vm.send(guestDir, command, &archive)
}

func (vm *VM) send(guestPath, command string, content io.Reader) {
	vm.t.Helper()
	began := time.Now()
	if _, err := vm.shell().output(command, content); err != nil {
		vm.t.Fatalf("cannot write %s in the guest: %v", guestPath, err)
	}
	vm.t.Logf("wrote %s (%s)", guestPath, since(began))
}

func writeArchive(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	if err := archive.AddFS(os.DirFS(dir)); err != nil {
		return fmt.Errorf("cannot archive %s: %w", dir, err)
	}
	return archive.Close()
}
