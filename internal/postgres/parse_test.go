package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/size"
)

const readyPidFile = "812\n/data\n1700000000\n5432\n/run/postgresql\n*\n  5432001    32768\nready   \n"

func TestPidFileAtEachStageOfAStart(t *testing.T) {
	began := time.Unix(1700000000, 0)
	for content, want := range map[string]Server{
		"":                               {},
		"garbage":                        {},
		"812\n/data\n1700000000\n5432\n": {PID: 812, Phase: Starting, Started: began, Port: 5432},
		readyPidFile: {PID: 812, Phase: "ready", Started: began, Port: 5432,
			Socket: "/run/postgresql"},
		"812\n/data\n\n\n\n*\n\nstandby ":   {PID: 812, Phase: "standby", Socket: "localhost"},
		"812\n/data\n\n\n\n10.0.0.1\n":      {PID: 812, Phase: Starting, Socket: "10.0.0.1"},
		"812\n/data\n\n\n\n::1\n\nstopping": {PID: 812, Phase: Stopping, Socket: "::1"},
	} {
		got := parsePidFile(content)
		if got != want || got.Ready() != (want.Phase == "ready" || want.Phase == "standby") {
			t.Errorf("%q:\n got %+v\nwant %+v", content, got, want)
		}
	}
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
		"144MB on 2MB, holds 72": mapping(144*size.MB, "rw-s", "/anon_hugepage (deleted)", 2048),
		"1GB on 1GB, holds 0":    mapping(size.GB, "rw-s", "/anon_hugepage (deleted)", 1<<20),
		"143MB on 4kB, holds 0":  mapping(143*size.MB, "rw-s", "/dev/zero (deleted)", 4),
		"142MB on 64kB, holds 0": mapping(142*size.MB, "rw-s", "/SYSV0052e2c2 (deleted)", 64),
	} {
		for _, smaps := range []string{main + others, others + main} {
			s := parseSmaps(smaps)
			server := Server{Segment: s, Huge: s.huge}
			if got := fmt.Sprintf("%s on %s, holds %d", s.Length.Exact(), s.PageSize, server.Holds(2<<20)); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestOptsFileGivesTheLastCommandLine(t *testing.T) {
	for content, want := range map[string]string{
		"/bin/postgres":                              "/bin/postgres",
		`/my pg/postgres "-D" "/my data"`:            "/my pg/postgres|-D|/my data",
		`/postgres "-c" "search_path="a b"" "-h" ""`: `/postgres|-c|search_path="a b"|-h|`,
	} {
		program, args := parseOpts(content)
		if got := strings.Join(append([]string{program}, args...), "|"); got != want {
			t.Errorf("%s: got %s, want %s", content, got, want)
		}
	}
}

func TestHomeAndForwardedOptionsAreTakenFromACommandLine(t *testing.T) {
	for _, c := range []struct{ args, home, rest, forwarded string }{
		{"-D|/a|-p|1", "/a", "-p|1", ""},
		{"-D/a|--pgdata|/b", "/b", "", ""},
		{"start|--pgdata=/a|-o|-p 1 -c 'a=b c'", "/a", "start|-o|-p 1 -c 'a=b c'", "-p|1|-c|a=b c"},
		{"--options=-N 5|--options|-i|-o", "", "--options=-N 5|--options|-i|-o", "-N|5|-i"},
	} {
		args := strings.Split(c.args, "|")
		home, rest := splitHome(args)
		got := []string{home, strings.Join(rest, "|"), strings.Join(forwarded(args), "|")}
		if want := []string{c.home, c.rest, c.forwarded}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", c.args, got, want)
		}
	}
}

// FuzzServerText reads one text as each thing that a server writes, all of which its owner can forge.
func FuzzServerText(f *testing.F) {
	for _, seed := range []string{
		readyPidFile, mapping(size.GB, "rw-s", "/anon_hugepage (deleted)", 2048), " rw-s ",
		`/postgres "-D" "/data" "-o" "-p 1"`,
		"LOG:  invalid x\nFATAL:  a://b:c@d password=e",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s := parsePidFile(text); s.PID != 0 && s.Phase == "" || s.Ready() && strings.Count(text, "\n") < 7 {
			t.Errorf("the pid file gives %+v", s)
		}
		if s := parseSmaps(text); s.Length < 0 || s.PageSize < 0 || strings.Trim(s.addresses, "0123456789abcdef-") != "" {
			t.Errorf("smaps gives %+v", s)
		}

		program, args := parseOpts(text)
		if again := program + ` "` + strings.Join(args, `" "`); args != nil && again != strings.TrimSuffix(text, `"`) &&
			again != text {
			t.Errorf("the options lose something: %q", again)
		}
		forwarded(args)
		_, rest := splitHome(args)
		if home, _ := splitHome(rest); home != "" {
			t.Errorf("the home %q is left in %q", home, rest)
		}

		// Whatever else is on the line, a password stays hidden.
		line, _, _ := strings.Cut(text, "\n")
		if strings.Contains(text, "hunter2") {
			return
		}
		for _, secret := range []string{" password=hunter2 ", " postgres://u:hunter2@h "} {
			log := text + "\nFATAL:  " + line + secret + line
			if got := complaint(log); strings.Contains(got, "hunter2") || strings.Contains(got, "\n") {
				t.Errorf("the complaint is %q", got)
			}
		}
	})
}
