package probe

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/postgres/pgcontrol"
	"github.com/pghuge/pghuge/internal/safefile"
)

// answerLife bounds the harm from an input that we cannot see, such as a file that a library's script reads.
const answerLife = time.Hour

// Cache keeps what probes have printed, so that monitoring does not start postgres, and with it a library's key
// script, every minute. A probe that has failed is always run again. The zero value keeps nothing.
type Cache struct {
	// Dir is root's alone, and does not outlast a boot.
	Dir string
}

func (a Cache) reuse(h machine.Host, c *cluster.Cluster, p Spec, run func() (command.Result, error)) (command.Result, error) {
	if a.Dir == "" {
		return run()
	}
	tree := safefile.Root{Dir: h.Root.Dir}
	path := filepath.Join(a.Dir, inputs(h, c, p))
	fresh := func(path string) bool {
		info, err := tree.Stat(path)
		return err == nil && time.Since(info.ModTime()).Abs() < answerLife
	}
	text := tree.Text(path)
	if kept := (command.Result{Stdout: text, Stderr: text}); fresh(path) && p.Answered(kept) {
		return kept, errors.New("postgres has answered before")
	}
	result, err := run()
	// A library may log a secret, so only the line that matters is kept.
	for line := range strings.Lines(result.Stdout + "\n" + result.Stderr) {
		if p.Answered(result) && p.Answered(command.Result{Stdout: line, Stderr: line}) && tree.MakeDir(a.Dir, 0o700) == nil {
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
func inputs(h machine.Host, c *cluster.Cluster, p Spec) string {
	sum := sha256.New()
	files := h.Files(c.Instance)

	var pid int
	if c.Server != nil {
		pid = c.Server.PID
	}
	_, _ = fmt.Fprintf(sum, "%#v", []any{p.Wrapper, p.First, p.Settings, c.DataDir, c.Version, c.Owner, c.Options, c.Env,
		c.Config.Settings, pid, pgcontrol.Read(h, c.Instance).Intact, h.Root.Text("/proc/sys/kernel/io_uring_disabled")})
	for _, path := range inputFiles(h, c, p) {
		stamp(sum, files, path)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func inputFiles(h machine.Host, c *cluster.Cluster, p Spec) []string {
	files := h.Files(c.Instance)
	paths := map[string]bool{c.Path("postgres"): true, "/etc/ld.so.cache": true, "/etc/group": true, "/usr/lib/locale": true}
	dirs := append(filepath.SplitList(c.Config.Value("dynamic_library_path", "")), c.DataDir,
		c.BinDir+"/../lib", c.BinDir+"/../lib/postgresql", c.BinDir+"/../lib64/pgsql")
	for _, library := range c.Libraries() {
		for _, dir := range dirs {
			path := cluster.InDir(dir, strings.TrimPrefix(library, "$libdir/"))
			paths[path] = true
			paths[path+".so"] = true
		}
	}
	for _, path := range p.Reads {
		paths[path] = true
	}
	values := slices.Clone(p.Settings)
	for _, s := range c.Config.Settings {
		values = append(values, s.Name+"="+s.Value)
	}
	for _, setting := range values {
		name, value, _ := strings.Cut(setting, "=")
		if !strings.Contains(value, "/") && !strings.Contains(name, ".") || name == "external_pid_file" {
			continue
		}
		path := cluster.InDir(c.DataDir, value)
		paths[path] = true
		if name != "hba_file" && name != "ident_file" {
			continue
		}
		for _, included := range configfiles.AuthIncludes(files, path) {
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
	_, _ = fmt.Fprintf(w, "%q %v %d %d", path, info.Mode(), stat.Uid, stat.Gid)
	if info.Mode().IsRegular() {
		_, _ = fmt.Fprintln(w, stat.Ino, stat.Size, stat.Ctim)
	}
}
