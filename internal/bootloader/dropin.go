package bootloader

import (
	_ "embed"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	dropInDir  = "/etc/default/grub.d"
	dropInPath = dropInDir + "/zz-pghuge.cfg"
)

// dropInScript replaces the huge page arguments each time that update-grub runs, and keeps all others. So later edits
// of GRUB's other files take effect.
//
//go:embed dropin.sh
var dropInScript string

func (c Config) editDropIn(ours Counts) edit {
	e := edit{Path: dropInPath, Before: c.DropIn}
	if c.Loader != GRUB || len(ours) == 0 {
		return e
	}
	if c.DropIn == nil && c.othersReserve(ours) {
		return e
	}
	e.After = present(strings.NewReplacer(
		"@ARGUMENTS@", Arguments(ours),
		"@ARCH_DEFAULT@", strconv.FormatInt(int64(c.ArchDefault), 10),
	).Replace(dropInScript))
	return e
}

// othersReserve reports whether GRUB's other shell files, and every entry, already have exactly our counts.
func (c Config) othersReserve(ours Counts) bool {
	for _, e := range c.Entries {
		if !reservesAll(c.line(e.Cmdline), ours) {
			return false
		}
	}
	return reservesAll(c.line(c.OthersArguments), ours)
}

type dirState int

const (
	dirShared dirState = iota
	dirMissing
	dirOnlyOurs
)

func stateOfDropInDir(root safefile.Root) dirState {
	if !root.Exists(dropInDir) {
		return dirMissing
	}
	for _, path := range root.Glob(dropInDir + "/*") {
		// A write that was cut short leaves a hidden file.
		if path != dropInPath && !strings.HasPrefix(path, dropInDir+"/.zz-pghuge.cfg.") {
			return dirShared
		}
	}
	return dirOnlyOurs
}
