package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

const exitAttention = 4

func TestMain(m *testing.M) { rig.Main(m) }

// fault strikes at one change to the host: a write, a removal, a pool resize, a stop or a start.
type fault struct {
	kind string
	// at counts moments: before the first change is 1, after it 2, and so on.
	at, now int
	where   string
}

const (
	failsOnce = "failure"
	staysFull = "disk that stays full"
	crashes   = "crash"
)

func (f *fault) strike(where string) error {
	if f.now++; f.now != f.at {
		return nil
	}
	if f.where = where; f.kind == crashes {
		runtime.Goexit() // nothing more runs but the deferred closing of the locks, which the kernel would do
	}
	return syscall.ENOSPC
}

func (f *fault) around(path string, change func() error) error {
	if f.kind == staysFull && f.where != "" && !strings.HasPrefix(path, "/sys/") && path != "pg_ctl" {
		return syscall.ENOSPC
	}
	if err := f.strike("before " + path); err != nil {
		return err
	}
	return errors.Join(change(), f.strike("after "+path))
}

func (f *fault) Run(ctx context.Context, spec command.Spec) (result command.Result, err error) {
	real := command.Exec{Log: hclog.NewNullLogger()}
	if filepath.Base(spec.Args[0]) != "pg_ctl" {
		return real.Run(ctx, spec)
	}
	err = f.around("pg_ctl", func() (err error) {
		result, err = real.Run(ctx, spec)
		return err
	})
	return result, err
}

// runWith runs a command in this process on the real host, and returns -1 if it crashed.
func runWith(f *fault, name string) (code int, output string) {
	var out strings.Builder
	code, done := -1, make(chan struct{})
	go func() {
		defer close(done)
		w := world{root: safefile.Root{Around: f.around}, runner: f, stdout: &out, stderr: io.Discard}
		code = run(context.Background(), w, []string{name, "--yes", "--json"})
	}()
	<-done
	return code, out.String()
}

func TestEveryFaultAtEveryWriteIsRecoveredFrom(t *testing.T) {
	for _, victim := range []string{"apply", "rollback"} {
		for _, kind := range []string{failsOnce, staysFull, crashes} {
			t.Run(victim+" meets a "+kind, func(t *testing.T) { sweep(t, victim, kind) })
		}
	}
}

func sweep(t *testing.T, victim, kind string) {
	rig.Real(t)
	c := rig.NewCluster(t, "shared_buffers = 2MB", "max_connections = 10").Start()
	c.SQL("create table kept as select 1")
	rig.Policy(t, "[restart]\nprewarm = false") // it writes nothing, and would run a thousand times
	files, need := c.Files(), rig.Pghuge(t, "plan").Cluster(c.DataDir).PagesNeeded
	var f *fault
	defer func() {
		if t.Failed() {
			t.Logf("the fault was at moment %d, %s", f.at, f.where)
		}
	}()
	wantState := func(applied bool) {
		t.Helper()
		c.WantHuge(applied)
		if applied {
			rig.Equal(t, "the pool", rig.Pool(t), need)
			rig.Equal(t, "the persisted count",
				strings.HasSuffix(rig.Read(t, "/etc/sysctl.d/zz-pghuge.conf"), fmt.Sprintf("= %d\n", need)), true)
			// The file and not the server: one that has its pages on try is rightly not restarted.
			rig.Equal(t, "huge_pages", c.SQL("select setting from pg_file_settings where name = 'huge_pages'"), "on")
		} else {
			rig.Equal(t, "the pool", rig.Pool(t), 0)
			rig.Equal(t, "the files", c.Files(), files)
		}
	}
	clean := func(name string) {
		t.Helper()
		if code, output := runWith(&fault{}, name); code != 0 {
			t.Fatalf("%s exited %d:\n%s", name, code, output)
		}
	}

	for at := 1; ; at++ {
		for _, remedy := range []string{"rollback", "apply"} {
			rig.Sh(t, "rm -rf /var/lib/pghuge")
			if victim == "rollback" {
				clean("apply")
			}
			f = &fault{kind: kind, at: at}
			code, output := runWith(f, victim)
			if kind != crashes {
				// Whatever failed, the server is up, and the exit code tells the truth.
				rig.Equal(t, "the rows after "+output, c.SQL("select count(*) from kept"), "1")
				if code != exitAttention {
					wantState(victim == "apply" == (code == 0))
				}
				if victim == "apply" && kind == failsOnce && code == exitAttention {
					t.Fatalf("one failure was not undone:\n%s", output)
				}
			}
			if strings.Contains(rig.Read(t, c.Config), "\nhuge_pages = on") && rig.Pool(t) < need {
				t.Fatal("huge_pages is on and the pool is short")
			}

			if remedy == "apply" {
				clean("apply")
				wantState(true)
			}
			clean("rollback")
			wantState(false)
		}
		if f.where == "" {
			t.Logf("%d moments", at-1)
			rig.Equal(t, "a sweep of some length", at > 20, true)
			return
		}
	}
}
