package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// source is a status with the file that it came from.
type source struct {
	status
	file string
	// modified is zero for a pipe.
	modified time.Time
}

// Read makes the table of the files at paths, where "-" is stdin. A file that cannot be used is part of the table, so
// the only error is that ctx has ended.
func Read(ctx context.Context, paths []string, stdin io.Reader, now time.Time) (*Table, error) {
	// A read from a terminal or a pipe cannot be cancelled.
	done := make(chan *Table, 1)
	go func() {
		sources, bad := readAll(paths, stdin)
		done <- newTable(sources, bad, now)
	}()
	select {
	case table := <-done:
		return table, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func readAll(paths []string, stdin io.Reader) (sources []source, bad []BadFile) {
	seen := map[string]bool{}
	for _, path := range paths {
		if seen[filepath.Clean(path)] {
			continue
		}
		seen[filepath.Clean(path)] = true
		all, modified, err := readFile(path, stdin)
		for _, s := range all {
			sources = append(sources, source{s, path, modified})
		}
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if err != nil {
			bad = append(bad, BadFile{path, err.Error()})
		}
	}
	nameAfterFiles(sources)
	return sources, bad
}

func readFile(path string, stdin io.Reader) (all []status, modified time.Time, err error) {
	if path == "-" {
		all, err = parse(stdin)
		return all, modified, err
	}
	// Without O_NONBLOCK, a FIFO that has no writer would hold up the whole table.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, modified, err
	}
	defer func() { _ = file.Close() }()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, modified, err
	case info.IsDir():
		return nil, modified, fmt.Errorf("it is a directory: name its files, as in %s", filepath.Join(path, "*.json"))
	case info.Mode().IsRegular():
		modified = info.ModTime()
	}
	all, err = parse(file)
	return all, modified, err
}

// nameAfterFiles names each status that has no hostname: db1 for db1.json. Where two would get the same name, as
// db1/status.json and db2/status.json would, they go by their paths, and by a number within one file.
func nameAfterFiles(sources []source) {
	stem := func(s source) string { return strings.TrimSuffix(filepath.Base(s.file), ".json") }
	withStem := map[string]int{}
	inFile := map[string]int{}
	for _, s := range sources {
		if s.Hostname == "" {
			withStem[stem(s)]++
			inFile[s.file]++
		}
	}
	numbered := map[string]int{}
	for i, s := range sources {
		switch {
		case s.Hostname != "":
		case inFile[s.file] > 1:
			numbered[s.file]++
			sources[i].Hostname = fmt.Sprintf("%s#%d", s.file, numbered[s.file])
		case withStem[stem(s)] > 1 || stem(s) == "":
			sources[i].Hostname = s.file
		default:
			sources[i].Hostname = stem(s)
		}
	}
}
