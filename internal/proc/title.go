package proc

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// TitleReader reads a process's title again and again, each time in one system call.
// It stays with that process, whichever gets its pid later.
type TitleReader struct{ fd int }

// OpenTitle fails for a process that has ended.
func (p Process) OpenTitle() (TitleReader, error) {
	fd, err := unix.Open(p.root.Path(p.path("cmdline")), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return TitleReader{fd}, err
}

// Read returns the part of buffer that it has filled, which is empty once the process has ended.
func (r TitleReader) Read(buffer []byte) []byte {
	n, _ := unix.Pread(r.fd, buffer, 0)
	title, _, _ := bytes.Cut(buffer[:max(n, 0)], []byte{0})
	return bytes.TrimSpace(title)
}

// Close is to be called once.
func (r TitleReader) Close() { _ = unix.Close(r.fd) }
