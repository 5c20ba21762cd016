package postgres

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
)

// answerLife bounds the harm from an input that we cannot see, such as a file that a library's script reads.
const answerLife = time.Hour

// Answers keeps what probes have printed, so that monitoring does not start postgres, and with it a library's key
// script, every minute. A probe that has failed is always run again. The zero value keeps nothing.
type Answers struct {
	// Dir is root's alone, and does not outlast a boot.
	Dir string
}

func (a Answers) reuse(h Host, c *Cluster, p probe, run func() (command.Result, error)) (command.Result, error) {
	if a.Dir == "" {
		return run()
	}
	tree, path := safefile.Root{Dir: h.Root.Dir}, filepath.Join(a.Dir, h.inputs(c, p))
	fresh := func(path string) bool {
		info, err := tree.Stat(path)
		return err == nil && time.Since(info.ModTime()).Abs() < answerLife
	}
	text := tree.Text(path)
	if kept := (command.Result{Stdout: text, Stderr: text}); fresh(path) && p.answered(kept) {
		return kept, errors.New("postgres has answered before")
	}
	result, err := run()
	// A library may log a secret, so only the line that matters is kept.
	for line := range strings.Lines(result.Stdout + "\n" + result.Stderr) {
		if p.answered(result) && p.answered(command.Result{Stdout: line, Stderr: line}) && tree.MakeDir(a.Dir, 0o700) == nil {
			for _, old := range slices.DeleteFunc(tree.Glob(a.Dir+"/[0-9a-f]*"), fresh) {
				_ = tree.Remove(old)
			}
			_ = tree.Put(path, []byte(line), 0o600) // without it, the next run asks again
			break
		}
	}
	return result, err
}

// inputs is a digest of all that we know a probe to read.
func (h Host) inputs(c *Cluster, p probe) string {
	sum, files := sha256.New(), h.files(c.Instance)
	control, _ := files.ReadFile(filepath.Join(c.DataDir, "global/pg_control"))
	var pid int
	if c.Server != nil {
		pid = c.Server.PID
	}
	_, _ = fmt.Fprintf(sum, "%#v", []any{p.wrapper, p.first, p.settings, c.DataDir, c.Version, c.Owner, c.Options, c.Env,
		c.Config.Settings, pid, intact(control), h.Root.Text("/proc/sys/kernel/io_uring_disabled")})
	for _, path := range h.inputFiles(c, p) {
		stamp(sum, files, path)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func (h Host) inputFiles(c *Cluster, p probe) []string {
	files := h.files(c.Instance)
	paths := map[string]bool{c.program("postgres"): true, "/etc/ld.so.cache": true, "/etc/group": true, "/usr/lib/locale": true}
	dirs := append(filepath.SplitList(c.Config.Value("dynamic_library_path", "")), c.DataDir,
		c.BinDir+"/../lib", c.BinDir+"/../lib/postgresql", c.BinDir+"/../lib64/pgsql")
	for _, library := range c.libraries() {
		for _, dir := range dirs {
			path := inDir(dir, strings.TrimPrefix(library, "$libdir/"))
			paths[path], paths[path+".so"] = true, true
		}
	}
	values := slices.Clone(p.settings)
	for _, s := range c.Config.Settings {
		values = append(values, s.Name+"="+s.Value)
	}
	for _, setting := range values {
		name, value, _ := strings.Cut(setting, "=")
		if !strings.Contains(value, "/") && !strings.Contains(name, ".") || name == "external_pid_file" {
			continue
		}
		path := inDir(c.DataDir, value)
		if paths[path] = true; name != "hba_file" && name != "ident_file" {
			continue
		}
		for _, included := range authIncludes(files, path) {
			paths[included] = true
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// stamp writes what tells a file from its next version. Of a directory that is who may use it.
func stamp(w io.Writer, files safefile.Root, path string) {
	info, err := files.Stat(path)
	if err != nil {
		return
	}
	stat := info.Sys().(*syscall.Stat_t)
	if _, _ = fmt.Fprintf(w, "%q %v %d %d", path, info.Mode(), stat.Uid, stat.Gid); info.Mode().IsRegular() {
		_, _ = fmt.Fprintln(w, stat.Ino, stat.Size, stat.Ctim)
	}
}

// intact reports whether pg_control ends in its checksum, wherever its version puts the end.
func intact(control []byte) bool {
	table, sum := crc32.MakeTable(crc32.Castagnoli), uint32(0)
	for at := 4; at+4 <= min(len(control), 512); at += 4 {
		if sum = crc32.Update(sum, table, control[at-4:at]); sum == binary.NativeEndian.Uint32(control[at:]) {
			return true
		}
	}
	return false
}
