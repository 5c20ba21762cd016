package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pghuge/pghuge/internal/safefile"
)

var runner = Exec{Log: hclog.NewNullLogger()}

func shell(script string, args ...string) []string {
	return append([]string{"sh", "-c", script, "sh"}, args...)
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func TestAHungProgramEndsWithItsChildren(t *testing.T) {
	began := time.Now()
	result, err := runner.Run(t.Context(),
		Spec{Args: shell(`trap '' TERM; sleep 120 & echo $!; wait`), Timeout: time.Second})
	if !errors.Is(err, ErrTimeout) || time.Since(began) > time.Minute {
		t.Fatalf("got %v after %s, want a timeout", err, time.Since(began))
	}
	stat := "/proc/" + strings.TrimSpace(result.Stdout) + "/stat"
	if !eventually(func() bool { s := (safefile.Root{}).Text(stat); return s == "" || strings.Contains(s, ") Z ") }) {
		t.Errorf("the child %s lives on", result.Stdout)
	}
}

func TestAnInterruptionIsNoTimeout(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := runner.Run(ctx, Spec{Args: []string{"sleep", "120"}, Place: func(int) error { cancel(); return nil }})
	if !errors.Is(err, context.Canceled) || errors.Is(err, ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestProgramsInheritNothingFromTheCaller(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "only-in-callers-path"), []byte("#!/bin/sh\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Setenv("PGPASSWORD", "hunter2")
	for want, args := range map[string][]string{
		"PATH=" + searchPath + "\nA=b c\n": {"env"},
		"/\n":                              {"pwd"},
		"":                                 {"cat"},
	} {
		if result, err := runner.Run(t.Context(), Spec{Args: args, Env: []string{"A=b c"}}); result.Stdout != want ||
			err != nil {
			t.Errorf("%s printed %q, %v; want %q", args, result.Stdout, err, want)
		}
	}
	_, err := runner.Run(t.Context(), Spec{Args: []string{"only-in-callers-path"}})
	if err == nil || !strings.Contains(err.Error(), "not installed") {
		t.Errorf("got %v, want the caller's PATH ignored", err)
	}
}

func TestAUsersProgramHasThatUsersRightsAlone(t *testing.T) {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("this test needs root")
		}
		t.Skip("this test needs root")
	}
	for want, groups := range map[string][]int{"": nil, " 4242 4243": {4242, 4243}} {
		want = "Uid: 65534 65534 65534 65534 Gid: 65533 65533 65533 65533 Groups:" + want + " CapPrm: 0000000000000000"
		for _, place := range []func(int) error{nil, func(int) error { return nil }} {
			result, err := runner.Run(t.Context(), Spec{
				Args: []string{"grep", "-E", "^(Uid|Gid|Groups|CapPrm):", "/proc/self/status"},
				User: &safefile.User{UID: 65534, GID: 65533, Groups: groups}, Place: place,
			})
			if got := strings.Join(strings.Fields(result.Stdout), " "); got != want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
	}
}

func TestAProgramStartsOnlyOnceItIsPlaced(t *testing.T) {
	for _, placeErr := range []error{nil, errors.New("no such scope")} {
		files, placed := safefile.Root{Dir: t.TempDir()}, 0
		const odd = `two words; $HOME * "'`
		args := shell(`echo "$$ $2" >"$1"`, files.Path("/ran"), odd)
		_, err := runner.Run(t.Context(), Spec{Args: args, Place: func(pid int) error {
			time.Sleep(100 * time.Millisecond) // room for a program that does not wait
			if placed = pid; files.Exists("/ran") {
				t.Error("the program ran before it was placed")
			}
			return placeErr
		}})
		want := ""
		if placeErr == nil {
			want = fmt.Sprint(placed, " ", odd)
		}
		if got := files.Text("/ran"); got != want || !errors.Is(err, placeErr) {
			t.Errorf("the program wrote %q, %v; want %q, %v", got, err, want, placeErr)
		}
	}
}

func TestAFailureShowsTheLastOutputAndLogsNoArgument(t *testing.T) {
	var log strings.Builder
	logged := Exec{Log: hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Trace})}
	result, err := logged.Run(t.Context(), Spec{Args: shell(`seq 4; echo why >&2; exit 3`, "hunter2")})
	if got, want := fmt.Sprint(result.Explain(err)), "sh: exit status 3: 3; 4; why"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if log.Len() == 0 || strings.Contains(log.String(), "hunter2") {
		t.Errorf("the log is %q", log.String())
	}
}

func TestOutputIsCapped(t *testing.T) {
	result, err := runner.Run(t.Context(), Spec{Args: []string{"head", "-c", fmt.Sprint(2 * maxOutput), "/dev/zero"}})
	if len(result.Stdout) != maxOutput || err != nil {
		t.Errorf("kept %d bytes, %v", len(result.Stdout), err)
	}
}
