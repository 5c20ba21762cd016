package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	// cleanupFile is beside the locks. A reboot clears it, and the added pages too.
	cleanupFile  = "/run/pghuge/bench.json"
	scratchLabel = "bench-"
)

// cleanup is what a benchmark has to clear away. It is on disk first, for the next run to find after a kill.
type cleanup struct {
	// Dir has the scratch directory in it.
	Dir    string  `json:"dir"`
	Growth *growth `json:"loan"`
}

func (h Host) record(t *cleanup) error {
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return h.Root.Put(cleanupFile, data, 0o600)
}

// Recover clears away what a killed benchmark has left. The caller holds the exclusive lock.
func (h Host) Recover(ctx context.Context) error {
	data, err := h.Root.ReadFile(cleanupFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var t cleanup
	if err == nil {
		err = json.Unmarshal(data, &t)
	}
	if err != nil {
		return fmt.Errorf("cannot tell what a killed benchmark has left: %w. "+
			"Check the pool with `pghuge status`, then delete %s", err, cleanupFile)
	}
	h.Log.Warn("clearing away what a killed benchmark has left")
	return h.clear(ctx, &t)
}

// clear is not cut short by an interruption. If it fails, the next run tries again.
func (h Host) clear(ctx context.Context, t *cleanup) error {
	ctx = context.WithoutCancel(ctx)
	h.removeDirs(ctx, t.Dir)
	if t.Growth != nil {
		if err := h.shrinkPool(ctx, *t.Growth); err != nil {
			return fmt.Errorf("cannot give back the benchmark's pages, which the next run will try again: %w", err)
		}
	}
	return h.Root.Remove(cleanupFile)
}

// removeDirs deletes the benchmarks' directories in parent. Anyone can make one
// by that name, so each is handled with its owner's rights and none stops a run.
func (h Host) removeDirs(ctx context.Context, parent string) {
	for _, dir := range safefile.Scratches(parent, scratchLabel) {
		info, err := os.Lstat(dir)
		if err != nil || !info.IsDir() || safefile.Owner(info) == 0 {
			continue
		}
		owner, err := h.LookupUser(ctx, strconv.Itoa(safefile.Owner(info)))
		if err == nil {
			files := h.Root.As(&owner)
			removeInterlock(files.Text(dir+"/postmaster.pid"), owner)
			err = files.RemoveScratch(dir)
		}
		if err != nil {
			h.Log.Warn("cannot delete a benchmark's directory", "dir", dir, "error", err)
		}
	}
}

// removeInterlock deletes the small System V segment that outlives a killed postmaster.
// Every backend is attached to it, so this also waits for the last of them to end.
func removeInterlock(pidFile string, owner safefile.User) {
	id, ok := interlockID(pidFile)
	for tries := 0; ok && tries < 200; tries++ {
		var segment unix.SysvShmDesc
		if _, err := unix.SysvShmCtl(id, unix.IPC_STAT, &segment); err != nil || int(segment.Perm.Cuid) != owner.UID {
			return
		}
		if segment.Nattch == 0 {
			_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // it is a few bytes, and goes with the next boot
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// interlockID reads the seventh line of postmaster.pid, which has the segment's key and id.
func interlockID(pidFile string) (id int, ok bool) {
	lines := strings.Split(pidFile, "\n")
	if len(lines) < 7 {
		return 0, false
	}
	var key uint64
	_, err := fmt.Sscan(lines[6], &key, &id)
	return id, err == nil && id >= 0
}
