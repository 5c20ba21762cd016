package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// NewestTested is the last version that pghuge is tested with, and whose start-up the gate's rules come from.
const NewestTested = 18

// Need is the size of the shared memory segment at the next start.
type Need struct {
	Bytes size.Bytes
	// Buffers is the part of it that is shared_buffers, and Rings the part that holds io_uring's queues.
	Buffers, Rings size.Bytes
	// Err says why Bytes is only an estimate. It is nil if the cluster's own binary gave the size.
	Err error
	// Rejected says that Err is the server's own refusal of its settings, so that a start would fail too.
	Rejected bool
	// Doubted says that the binary did give a size, and Err why that is not believed.
	Doubted bool
}

// measure asks the binary. Where the next start may have one of several sets of options, the largest answer counts.
func (h Host) measure(ctx context.Context, c *Cluster) Need {
	need := Estimate(c.Config)
	var largest size.Bytes
	for _, more := range append([][]string{nil}, c.Variants...) {
		bytes, err := h.segment(ctx, c, more...)
		if largest = max(largest, bytes); err != nil {
			need.Err = err
			_, need.Rejected = errors.AsType[fatalError](err)
			return need
		}
	}
	need.Bytes, need.Rings = largest, h.rings(ctx, c)
	return need
}

var (
	loggedSize = regexp.MustCompile(`invoking IpcMemoryCreate\(size=(\d{1,18})\)`)
	shownSize  = regexp.MustCompile(`(?m)^(\d{1,12})$`)
)

// segment runs a probe with two settings that make it log the segment's size and then give up before allocating.
// Unlike `postgres -C`, that gives bytes, and works before version 15.
func (h Host) segment(ctx context.Context, c *Cluster, more ...string) (size.Bytes, error) {
	p := probe{settings: append([]string{"ssl=off"}, more...), furnished: len(c.libraries()) > 0}
	answer, unit := func(r command.Result) []string { return loggedSize.FindStringSubmatch(r.Stderr) }, size.Bytes(1)
	switch {
	case c.Version > NewestTested: // only the documented way can be counted on
		p.first = []string{"-C", "shared_memory_size"}
		answer, unit = func(r command.Result) []string { return shownSize.FindStringSubmatch(r.Stdout) }, size.MB
	case c.Version == 12: // early minors accept that pair and allocate, so deny them the address space instead
		p.settings = append(p.settings, "log_min_messages=debug3", "shared_memory_type=mmap", "huge_pages=off")
		p.wrapper = []string{"/bin/sh", "-c", `ulimit -v 131072 && exec "$@"`, "sh"}
	default:
		p.settings = append(p.settings, "log_min_messages=debug3", "shared_memory_type=sysv", "huge_pages=on")
	}
	p.answered = func(r command.Result) bool { return answer(r) != nil }
	result, err := h.run(ctx, c, p)
	if m := answer(result); m != nil {
		return size.Bytes(atoi(m[1])) * unit, nil
	}
	return 0, withComplaint(err, result.Stderr)
}

// libraries is shared_preload_libraries.
func (c *Cluster) libraries() []string {
	return pgconf.SplitList(c.Config.Value("shared_preload_libraries", ""))
}

// Doubt withdraws a measurement that is smaller than the running server's segment, if no change explains that.
// A library may ask for less in a scratch directory, and a launcher may add options that we know nothing of.
func (h Host) Doubt(c *Cluster) {
	if c.Need.Err != nil || c.Server == nil || !c.Server.Ready() || c.process == nil {
		return
	}
	segment := c.Server.Segment
	pages := max(segment.PageSize, size.PageSize(2*size.MB))
	if pages.Cover(c.Need.Bytes) < pages.Cover(segment.Length) && !h.mayHaveChanged(c) {
		c.Need.Doubted, c.Need.Err = true, fmt.Errorf("its postgres asks for %s on a scratch directory, but runs with %s "+
			"and has no change pending; look at its preloaded libraries and at the options that its launcher adds",
			c.Need.Bytes, segment.Length)
	}
}

var replacedCode = regexp.MustCompile(`(?m) r-xp .*\(deleted\)$`)

// mayHaveChanged reports whether the next start could have other programs, options or settings than the last.
func (h Host) mayHaveChanged(c *Cluster) bool {
	own, _ := h.Root.Resolve(c.program("postgres"))
	if own != c.process.exe || replacedCode.MatchString(h.Root.Text(procPath(c.Server.PID, "maps"))) {
		return true
	}
	if m := c.Patroni; m != nil {
		return m.Err != nil || m.Status.RestartPending
	}
	if !maps.Equal(givenSettings(c.process.args[1:]), givenSettings(c.Options)) {
		return true
	}
	if c.Impact.Running == nil || c.Impact.NoLogin != nil {
		return h.editedSince(c, c.Server.Started) != nil || h.removedSince(c, c.Server.Started)
	}
	// Before 15 the server does not tell of a change from the automatic wal_buffers.
	_, walBuffers := c.Config.Lookup("wal_buffers")
	return len(c.Impact.Pending) > 0 || walBuffers && c.Version < 15
}

// givenSettings leaves out what pg_ctlcluster adds by itself.
func givenSettings(options []string) map[string]string {
	given := map[string]string{}
	for _, s := range pgconf.ParseCommandLine(options).Settings {
		if !slices.Contains(addedByDebian, s.Name) {
			given[s.Name] = s.Value
		}
	}
	return given
}

// removedSince reports whether an included directory may have lost a file.
func (h Host) removedSince(c *Cluster, moment time.Time) bool {
	for path, content := range c.Config.Files {
		for _, m := range includedDir.FindAllSubmatch(content, -1) {
			dir := inDir(filepath.Dir(path), string(m[1]))
			if info, err := h.files(c.Instance).Stat(dir); err != nil || info.ModTime().After(moment) {
				return true
			}
		}
	}
	return false
}

var includedDir = regexp.MustCompile(`(?mi)^\s*include_(?:dir|if_exists)\W+?'([^']*)'`)
