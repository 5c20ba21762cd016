package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

func tree(t *testing.T, path, content string) safefile.Root {
	root := safefile.Root{Dir: t.TempDir()}
	if err := os.MkdirAll(filepath.Dir(root.Path(path)), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(root.Path(path), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return root
}

func mapping(length size.Bytes, permissions, name string, pageKB int) string {
	const start = 0x7f0000000000
	return fmt.Sprintf("%x-%x %s 00000000 00:10 77    %s\nSize: %d kB\nKernelPageSize: %8d kB\nMMUPageSize: 4 kB\nVmFlags: rd wr sh\n",
		start, start+int64(length), permissions, name, length/size.KB, pageKB)
}

func TestSmapsShowsWhatTheMainSegmentIsOn(t *testing.T) {
	others := mapping(56*size.KB, "rw-s", "/SYSV0052e2c1 (deleted)", 4) + mapping(8*size.GB, "rw-s",
		"/dev/shm/PostgreSQL.1", 4) +
		mapping(8*size.GB, "rw-p", "/anon_hugepage (deleted)", 2048) + mapping(8*size.GB, "rw-s", "", 4)
	for want, main := range map[string]string{
		"144MB on 2MB, huge: true":   mapping(144*size.MB, "rw-s", "/anon_hugepage (deleted)", 2048),
		"1GB on 1GB, huge: true":     mapping(size.GB, "rw-s", "/anon_hugepage (deleted)", 1<<20),
		"143MB on 4kB, huge: false":  mapping(143*size.MB, "rw-s", "/dev/zero (deleted)", 4),
		"142MB on 64kB, huge: false": mapping(142*size.MB, "rw-s", "/SYSV0052e2c2 (deleted)", 64),
	} {
		for _, smaps := range []string{main + others, others + main} {
			s := parseSmaps(smaps)

			if got := fmt.Sprintf("%s on %s, huge: %t", s.Length.Exact(), s.PageSize, s.Huge); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func FuzzSmaps(f *testing.F) {
	f.Add(mapping(size.GB, "rw-s", "/anon_hugepage (deleted)", 2048))
	f.Add(" rw-s ")
	f.Fuzz(func(t *testing.T, text string) {
		if m := parseSmaps(text); m.Length < 0 || m.PageSize < 0 || strings.Trim(m.Addresses, "0123456789abcdef-") != "" {
			t.Errorf("smaps gives %+v", m)
		}
	})
}

func TestTheOtherEndOfASocketIsFound(t *testing.T) {
	root := tree(t, "/proc/net/tcp", `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1538 0100007F:C822 01 00000000:00000000 00:00000000 00000000   102        0 11 1 0000000000000000 20 4 30 10 -1
   1: 0100007F:C822 0100007F:1538 01 00000000:00000000 00:00000000 00000000   102        0 12 1 0000000000000000 20 4 30 10 -1
   2: 0100007F:C823 0500000A:1538 01 00000000:00000000 00:00000000 00000000   102        0 13 1 0000000000000000 20 4 30 10 -1`)
	all := ReadSockets(root)
	if all.Peer(12) != 11 || all.Peer(13) != 0 {
		t.Errorf("the TCP peers are %d and %d", all.Peer(12), all.Peer(13))
	}

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	var ends [2]unix.Stat_t
	for i, fd := range pair {
		defer func() { _ = unix.Close(fd) }()
		if err := unix.Fstat(fd, &ends[i]); err != nil {
			t.Fatal(err)
		}
	}
	if got := all.Peer(Socket(ends[0].Ino)); got != Socket(ends[1].Ino) {
		t.Errorf("the Unix peer is %d, want %d", got, ends[1].Ino)
	}
}

func TestAChildIsFoundByItsNameAndItsParent(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	child.Env = []string{"MARK=a=b"}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })
	pid := child.Process.Pid
	p := Of(safefile.Root{}, pid)
	for p.Env() == nil && t.Context().Err() == nil { // the kernel shows it only once the program is loaded
		time.Sleep(time.Millisecond)
	}
	table, err := List(safefile.Root{})
	if err != nil || !slices.Contains(table["sleep"], pid) {
		t.Errorf("the table has %v, %v", table["sleep"], err)
	}
	got := fmt.Sprint(p.Title(), ";", p.Env().Get("MARK"), ";", p.Status().Parent())
	if want := fmt.Sprint("sleep 60;a=b;", os.Getpid()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASystemVSegmentIsRead(t *testing.T) {
	root := tree(t, "/proc/sysvipc/shm", `       key      shmid perms  size  cpid  lpid nattch   uid
 -14155783          3   600    56   812   990      6   102`)
	want := []SysVSegment{{Key: -14155783, Mode: 0o600, Bytes: 56, Creator: 812, Attached: 6}}
	if got := SysVSegments(root); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}
