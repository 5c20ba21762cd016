package pgpool

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// process is the main process of a Pgpool. Any user can start one, so all that it says is that user's word.
type process struct {
	root    safefile.Root
	pid     int
	user    safefile.User
	options options
	started time.Time
	// program is its executable, and replaced says that an upgrade has put another at that path.
	program  string
	replaced bool
	env      proc.Env
}

// mainProcesses leaves out Pgpool's children, and the commands that only signal a running one.
func (s Search) mainProcesses() (found []process) {
	for _, pid := range s.PIDs {
		if p, isMain := readProcess(s.Root, pid); isMain {
			found = append(found, p)
		}
	}
	return found
}

func readProcess(root safefile.Root, pid int) (p process, isMain bool) {
	entry := proc.Of(root, pid)
	args := entry.Args()
	if len(args) == 0 || strings.HasPrefix(args[0], ProcessName+": ") {
		return p, false
	}
	stat, err := entry.Stat()
	user, alive := entry.Status().User()
	if err != nil || !alive {
		return p, false
	}
	// Until it sets its title, a new child has its parent's command line.
	if slices.Equal(proc.Of(root, stat.PPID).Args(), args) {
		return p, false
	}
	p = process{root: root, pid: pid, user: user, options: parseOptions(args[1:]), started: stat.Started(), env: entry.Env()}
	p.program, p.replaced = entry.Program()
	return p, !p.options.signalsAnother
}

func (p process) entry() proc.Process { return proc.Of(p.root, p.pid) }

// hasOwn reports whether it is in another namespace of a kind than pghuge is.
func (p process) hasOwn(namespace string) bool {
	its := p.entry().Namespace(namespace)
	return its != "" && its != proc.Self(p.root).Namespace(namespace)
}

// outside is our way to a path as the process sees it.
func (p process) outside(path string) string {
	if p.hasOwn("mnt") {
		return p.entry().RootDir() + filepath.Clean(path)
	}
	return path
}

// absolute resolves a path of the command line. A Pgpool that has detached has left the directory that it was started in.
func (p process) absolute(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	dir := p.env.Get("PWD")
	if p.options.foreground {
		dir = p.entry().Cwd()
	}
	if !filepath.IsAbs(dir) {
		return "", errors.New("its path is relative to a directory that is not known")
	}
	return filepath.Join(dir, path), nil
}

// files reads for a process, with its own rights. Root's are used only on what no other user could have chosen.
type files struct {
	process
	// otherwise reads the rest for a process of root's.
	otherwise safefile.User
}

func (f files) treeFor(path string) safefile.Root {
	chosenByOthers := f.hasOwn("mnt") || f.root.Trusted(path) != nil
	if f.user.UID == 0 && chosenByOthers {
		return f.root.As(&f.otherwise)
	}
	return f.root.As(&f.user)
}

func (f files) ReadFile(path string) ([]byte, error) {
	return f.treeFor(path).ReadFile(f.outside(path))
}

func (f files) ListFiles(string) ([]string, error) {
	return nil, errors.New("include_dir is not a directive of Pgpool's")
}

// programHas looks for a string constant in the executable, which tells its defaults without running it.
func (f files) programHas(constant string) bool {
	content, _ := f.ReadFile(f.program)
	return bytes.Contains(content, []byte(constant+"\x00"))
}

// configFile is the one on the command line, or else the one in the directory that was compiled in.
func (f files) configFile() (string, error) {
	if path := f.options.files['f']; path != "" {
		return f.absolute(path)
	}
	besideProgram := filepath.Join(filepath.Dir(f.program), "../etc")
	for _, dir := range []string{besideProgram, "/etc/pgpool2", "/etc/pgpool-II", "/usr/local/etc"} {
		if filepath.IsAbs(dir) && f.programHas(dir) {
			return dir + "/pgpool.conf", nil
		}
	}
	return "", errors.New("it was started without -f, and its default is not known")
}
