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
func (m *Machine) Read(guestPath string) string {
	m.t.Helper()
	content, err := m.shell().output("exec cat -- "+quote(guestPath), nil)
	if err != nil {
		m.t.Fatalf("cannot read %s in the guest: %v", guestPath, err)
	}
	return content
}

// Write sets a guest file's content and permissions, and makes missing directories.
// A file that exists keeps its owner; a new one is root's.
func (m *Machine) Write(guestPath, content string, mode fs.FileMode) {
	m.t.Helper()
	command := fmt.Sprintf("mkdir -p -- %s && cat >%s && exec chmod %o -- %[2]s",
		quote(path.Dir(guestPath)), quote(guestPath), mode.Perm())
	m.send(guestPath, command, strings.NewReader(content))
}

// Copy is Write with the content and permissions of a host file.
func (m *Machine) Copy(hostPath, guestPath string) {
	m.t.Helper()
	info, err := os.Stat(hostPath)
	m.must(err)
	content, err := os.ReadFile(hostPath)
	m.must(err)
	m.Write(guestPath, string(content), info.Mode())
}

// CopyTree merges hostDir into guestDir, with root as the owner. Directories that exist keep
// their modes, and links to directories stay links, so a staged install can be copied to "/".
func (m *Machine) CopyTree(hostDir, guestDir string) {
	m.t.Helper()
	var archive bytes.Buffer
	m.must(writeArchive(&archive, hostDir))
	command := fmt.Sprintf("mkdir -p -- %s && exec tar --extract --directory %[1]s"+
		" --no-same-owner --no-overwrite-dir --keep-directory-symlink --touch", quote(guestDir))
	m.send(guestDir, command, &archive)
}

func (m *Machine) send(guestPath, command string, content io.Reader) {
	m.t.Helper()
	began := time.Now()
	if _, err := m.shell().output(command, content); err != nil {
		m.t.Fatalf("cannot write %s in the guest: %v", guestPath, err)
	}
	m.t.Logf("wrote %s (%s)", guestPath, since(began))
}

func writeArchive(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	if err := archive.AddFS(os.DirFS(dir)); err != nil {
		return fmt.Errorf("cannot archive %s: %w", dir, err)
	}
	return archive.Close()
}
