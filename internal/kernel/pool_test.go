package kernel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

const (
	twoMB    = size.PageSize(2 * size.MB)
	oneGB    = size.PageSize(size.GB)
	twoMBDir = poolsDir + "/hugepages-2048kB"
)

// files maps paths to contents. A content of "-> target" makes a link.
type files map[string]string

func (f files) tree(t testing.TB) safefile.Root {
	t.Helper()
	root := safefile.Root{Dir: t.TempDir()}
	for path, content := range f {
		err := os.MkdirAll(filepath.Dir(root.Path(path)), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, root.Path(path)))
		} else {
			err = errors.Join(err, os.WriteFile(root.Path(path), []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func (f files) pool(dir string, total, free, surplus, reserved int) files {
	for name, n := range map[string]int{"nr": total, "free": free, "surplus": surplus, "resv": reserved} {
		f[dir+"/"+name+"_hugepages"] = fmt.Sprintln(n)
	}
	return f
}

func host() files {
	return files{
		"/proc/meminfo": "MemTotal: 8388608 kB\nMemAvailable: 4194304 kB\nCommitLimit: 2048 kB\n" +
			"Committed_AS: 1024 kB\nHugepagesize: 2048 kB\n",
		"/proc/sys/vm/overcommit_memory":      "2\n",
		"/proc/sys/vm/overcommit_ratio":       "80\n",
		"/sys/devices/system/node/has_memory": "0,2\n",
	}.pool(twoMBDir, 110, 60, 10, 20).pool(poolsDir+"/hugepages-1048576kB", 0, 0, 0, 0).
		pool(poolsDir+"/hugepages-64kB", 0, 0, 0, 0).
		pool(nodeDir(0, twoMB), 70, 20, 10, 0).pool(nodeDir(1, twoMB), 0, 0, 0, 0).pool(nodeDir(2, twoMB), 40, 40, 0, 0)
}

func TestReadSeesMemoryPoolsAndNodes(t *testing.T) {
	f, err := Read(host().tree(t))
	if err != nil {
		t.Fatal(err)
	}
	pool, _ := f.Pool(f.DefaultSize)
	_, offered := f.Pool(16 * twoMB)
	for name, c := range map[string][2]any{
		"memory": {f.Memory, Memory{Total: 8 * size.GB, Available: 4 * size.GB, Strict: true,
			Committed: size.MB, CommitLimit: 2 * size.MB, CommitRatio: 80}},
		"sizes": {fmt.Sprint(f.Pools[0].Size, f.Pools[1].Size, f.Pools[2].Size, offered),
			"64kB 2MB 1GB false"},
		"count without surplus":    {pool.Pages(), size.Pages(100)},
		"free without reserved":    {pool.Available(), size.Pages(40)},
		"held with reserved":       {pool.Held(), size.Pages(70)},
		"nodes that have any RAM ": {pool.Layout(), map[Node]size.Pages{0: 60, 2: 40}},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("%s: got %+v, want %+v", name, c[0], c[1])
		}
	}
}

func TestAFixedCommitLimitDoesNotMoveWithThePool(t *testing.T) {
	h := host()
	h["/proc/sys/vm/overcommit_kbytes"] = "4096\n"
	if f, err := Read(h.tree(t)); f.Memory.CommitRatio != 0 || err != nil {
		t.Errorf("the ratio is %d, %v", f.Memory.CommitRatio, err)
	}
}

func TestAnUnreadableCountIsAnErrorAndNotZero(t *testing.T) {
	for _, path := range []string{
		"/proc/meminfo", twoMBDir + "/nr_hugepages", twoMBDir + "/resv_hugepages", nodeDir(2, twoMB) + "/nr_hugepages",
	} {
		h := host()
		h[path] = ""
		if _, err := Read(h.tree(t)); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("with %s empty: %v", path, err)
		}
	}
}

func TestNodeLists(t *testing.T) {
	for list, want := range map[string][]Node{
		"0": {0}, "0-1,3\n": {0, 1, 3}, "2 0 2": {0, 2},
		"": nil, "all": nil, "0,x": nil, "-1": nil, "0,3-1": nil, "0-99999999": nil,
	} {
		if got := ParseNodes(list); !slices.Equal(got, want) {
			t.Errorf("ParseNodes(%q) = %v, want %v", list, got, want)
		}
	}
}

func TestResizeRepeatsCompactsAndGivesUp(t *testing.T) {
	for name, c := range map[string]struct {
		// grant is the count that the kernel arrives at when it is asked for 1000.
		grant       func(writes, compacted int) int
		interrupted bool
		compactions int
		want        string
	}{
		"at once":              {grant: func(_, _ int) int { return 1000 }},
		"cut short by signals": {grant: func(writes, _ int) int { return min(100*writes, 1000) }},
		"after compacting":     {grant: func(_, compacted int) int { return 900 + 100*compacted }, compactions: 1},
		"fragmented for good": {grant: func(_, _ int) int { return 700 }, compactions: compactions,
			want: "1000 pages of 2MB: the kernel granted 700"},
		"a page for each attempt": {grant: func(writes, _ int) int { return writes }, compactions: compactions,
			want: "the kernel granted 4 "},
		"a pool that stays bigger": {grant: func(_, _ int) int { return 1200 }, want: "the kernel kept 1200"},
		"interrupted": {grant: func(_, _ int) int { return 700 }, interrupted: true,
			want: "context canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := files{}.pool(twoMBDir, 0, 0, 0, 0).tree(t)
			writes, compacted := 0, 0
			root.Around = func(path string, change func() error) error {
				switch path {
				case "/proc/sys/vm/compact_memory":
					compacted++
					return fs.ErrNotExist
				case twoMBDir + "/nr_hugepages":
					if writes++; change() != nil || root.Text(path) != "1000" {
						t.Errorf("asked for %q", root.Text(path))
					}
					return os.WriteFile(root.Path(path), fmt.Append(nil, c.grant(writes, compacted)), 0o644)
				}
				t.Errorf("wrote to %s; the page cache, above all, is not ours to drop", path)
				return nil
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.interrupted {
				cancel()
			}
			err := Resize(ctx, root, twoMB, 1000)
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) ||
				compacted != c.compactions {
				t.Errorf("got %v after %d compactions; want %q after %d", err, compacted, c.want, c.compactions)
			}
			if _, short := errors.AsType[*ShortError](err); short != strings.Contains(c.want, "granted") {
				t.Errorf("%v is a ShortError: %t", err, short)
			}
		})
	}
}

func TestPlaceGrowsNodesBeforeItShrinksOthers(t *testing.T) {
	root := files{}.pool(nodeDir(0, twoMB), 50, 50, 0, 0).pool(nodeDir(2, twoMB), 0, 0, 0, 0).tree(t)
	var order []string
	root.Around = func(path string, change func() error) error {
		err := change()
		order = append(order, strings.Split(path, "/")[5]+"="+root.Text(path))
		return err
	}
	pool := Pool{Size: twoMB, Nodes: map[Node]Counts{0: {Total: 50}, 1: {Total: 7}, 2: {}}}
	want := pool.Layout()
	maps.Copy(want, map[Node]size.Pages{0: 10, 2: 40})
	if err := Place(t.Context(), root, pool, want); err != nil || !slices.Equal(order, []string{"node2=40", "node0=10"}) {
		t.Errorf("wrote %q, %v", order, err)
	}
}

func TestWhatZFSWouldGiveUpCountsAsAvailable(t *testing.T) {
	const header = "13 1 0x01 123 33456 4512 987\nname type data\nhits 4 99\n"
	for stats, want := range map[string]size.Bytes{
		"": size.GB,
		header + "c_min 4 2147483648\nc_max 4 68719476736\nsize 4 53687091200\nl2_size 4 7\n": 49 * size.GB,
		header + "c_min 4 2147483648\nsize 4 1024\n":                                          size.GB,
	} {
		facts, err := Read(files{
			"/proc/meminfo": "MemTotal: 67108864 kB\nMemAvailable: 1048576 kB\n", "/proc/spl/kstat/zfs/arcstats": stats,
		}.tree(t))
		if err != nil || facts.Memory.Available != want {
			t.Errorf("%q: %s is available (%v), want %s", stats, facts.Memory.Available, err, want)
		}
	}
}
