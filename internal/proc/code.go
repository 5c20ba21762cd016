package proc

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// MappedFile is a program or a library that a process has mapped.
type MappedFile struct {
	Path  string
	Inode uint64
	// Deleted says that the file is no longer at Path. Another may be.
	Deleted bool

	addresses string
}

var executableMapping = regexp.MustCompile(`(?m)^0*(\w+)-0*(\w+) r.xp \S+ \S+ (\d+) +(/.*)$`)

// Code lists its program and its libraries. The C library's converters between character sets are left out, as data.
func (p Process) Code() (files []MappedFile) {
	for _, fields := range executableMapping.FindAllStringSubmatch(p.text("maps"), -1) {
		file := MappedFile{addresses: fields[1] + "-" + fields[2]}
		file.Inode, _ = strconv.ParseUint(fields[3], 10, 64)
		file.Path, file.Deleted = strings.CutSuffix(fields[4], deleted)
		listed := slices.ContainsFunc(files, func(other MappedFile) bool { return other.Path == file.Path })
		if !listed && !strings.Contains(file.Path, "/gconv/") && !strings.HasPrefix(file.Path, "/memfd:") {
			files = append(files, file)
		}
	}
	return files
}

// RunsReplacedCode reports whether its program or one of its libraries has been replaced or removed.
func (p Process) RunsReplacedCode() bool {
	return slices.ContainsFunc(p.Code(), func(file MappedFile) bool { return file.Deleted })
}

// Behind is a path by which root can read a file as it is mapped, even once it has been deleted.
func (p Process) Behind(file MappedFile) string { return p.path("map_files/" + file.addresses) }
