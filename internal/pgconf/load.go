package pgconf

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pghuge/pghuge/internal/safefile"
)

// The depth is the server's own limit. The others bound the time and memory
// that a database user's files can cost root, so a file counts each time it is
// included.
const (
	maxDepth    = 10
	maxFiles    = 1000
	maxBytes    = 64 << 20
	maxSettings = 100_000
)

// ErrLimit matches every error of Load that comes from a limit of pghuge's own. PostgreSQL may well accept such a
// configuration.
var ErrLimit = errors.New("the configuration exceeds a limit of pghuge")

// limitError is an ErrLimit with a message of its own.
type limitError struct{ error }

func (limitError) Is(target error) bool { return target == ErrLimit }

const (
	include         = "include"
	includeIfExists = "include_if_exists"
	includeDir      = "include_dir"
)

func isDirective(name string) bool {
	return name == include || name == includeIfExists || name == includeDir
}

// Source reads with the cluster owner's rights; a missing file is fs.ErrNotExist.
type Source interface {
	ReadFile(path string) ([]byte, error)
	// ListFiles returns the names of the non-directories in dir, in any order.
	ListFiles(dir string) ([]string, error)
}

// Load reads the main file and its includes as the server does. autoConf is
// the path of postgresql.auto.conf, which is read last and may be missing, or
// "" for none.
//
// The error is fs.ErrNotExist only if the main file itself is missing.
func Load(src Source, main, autoConf string) (Config, error) {
	l := loader{src: src, config: Config{Main: main, Files: map[string][]byte{}}}
	err := l.loadFile(reference{path: main})
	if err == nil && autoConf != "" {
		err = l.loadFile(reference{path: autoConf, optional: true})
	}
	if err != nil {
		return Config{}, err
	}
	return l.config, nil
}

type loader struct {
	src          Source
	config       Config
	open         []string // the chain of includes that led here
	files, bytes int
}

// reference is a path to read, and the directive that asks for it, if any.
type reference struct {
	path     string
	optional bool
	from     Setting
}

// fail names an included file by its directive, as the path is file content.
func (r reference) fail(cause error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = pathErr.Err
	}
	if r.from.File == "" {
		return fmt.Errorf("cannot read %s: %w", r.path, cause)
	}
	why := strings.ReplaceAll(cause.Error(), r.path, "its target")
	return fmt.Errorf("cannot follow the %s at %s line %d: %s", r.from.Name, r.from.File, r.from.Line, why)
}

func (l *loader) loadFile(r reference) error {
	if slices.Contains(l.open, r.path) {
		return r.fail(errors.New("it makes a file include itself. Remove that line"))
	}
	if len(l.open) > maxDepth {
		return r.fail(fmt.Errorf(
			"includes nest more than %d deep, which PostgreSQL refuses. Include the file from higher up", maxDepth))
	}
	if err := l.countFile(r); err != nil {
		return err
	}
	// One read per path, so that Settings and Files agree while someone edits.
	content, known := l.config.Files[r.path]
	if !known {
		var err error
		if content, err = l.src.ReadFile(r.path); err != nil {
			if r.optional && cannotOpen(err) {
				return nil
			}
			if errors.Is(err, safefile.ErrTooLarge) {
				return limitError{r.fail(err)}
			}
			return r.fail(err)
		}
		l.config.Files[r.path] = content
	}
	l.bytes += len(content)
	if l.bytes > maxBytes {
		return limitError{r.fail(fmt.Errorf(
			"the configuration is larger than %d MB in total. Include only configuration files, each once",
			maxBytes>>20))}
	}
	l.open = append(l.open, r.path)
	defer func() { l.open = l.open[:len(l.open)-1] }()
	return l.parse(r.path, string(content))
}

func (l *loader) countFile(r reference) error {
	l.files++
	if l.files > maxFiles {
		return limitError{r.fail(fmt.Errorf(
			"the configuration has more than %d files. Merge some, and include each once", maxFiles))}
	}
	return nil
}

// cannotOpen tells the errors for which the server skips an optional file, not
// only absence, from a failure of the Source itself.
func cannotOpen(err error) bool {
	causes := []error{fs.ErrNotExist, fs.ErrPermission, syscall.ENOTDIR, syscall.ELOOP}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

func (l *loader) parse(path, content string) error {
	for ln := range lines(content) {
		a, err := parseLine(ln.text)
		if err != nil {
			return fmt.Errorf("cannot parse %s line %d: %w", path, ln.number, err)
		}
		s := Setting{Name: a.name(), Value: a.value(), File: path, Line: ln.number}
		switch {
		case s.Name == "":
		case isDirective(s.Name):
			if err := l.follow(s); err != nil {
				return err
			}
		case len(l.config.Settings) == maxSettings:
			return limitError{fmt.Errorf(
				"cannot read %s line %d: the configuration has more than %d settings. Remove the repeated ones",
				path, ln.number, maxSettings)}
		default:
			l.config.Settings = append(l.config.Settings, s)
		}
	}
	return nil
}

func (l *loader) follow(directive Setting) error {
	r := reference{path: directive.Value, optional: directive.Name == includeIfExists, from: directive}
	if !filepath.IsAbs(r.path) {
		// From PostgreSQL 15, ".." is resolved in the text like this. 13 leaves it
		// to the kernel, which differs if the including directory is a symlink.
		r.path = filepath.Join(filepath.Dir(directive.File), r.path)
	}
	switch {
	case strings.Trim(directive.Value, blanks+"\n") == "":
		return r.fail(errors.New("its path is empty. Give one or remove that line"))
	case directive.Name == includeDir:
		return l.loadDir(r)
	default:
		return l.loadFile(r)
	}
}

func (l *loader) loadDir(r reference) error {
	names, err := l.src.ListFiles(r.path)
	if err != nil {
		return r.fail(err)
	}
	filesBefore := l.files
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.HasPrefix(name, ".") || !strings.HasSuffix(name, ".conf") {
			continue
		}
		if err := l.loadFile(reference{path: filepath.Join(r.path, name), from: r.from}); err != nil {
			return err
		}
	}
	if l.files == filesBefore {
		return l.countFile(r) // or listing empty directories would have no bound
	}
	return nil
}
