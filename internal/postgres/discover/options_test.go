package discover

import (
	"slices"
	"strings"
	"testing"
)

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

// FuzzOptsFile reads a file that the cluster's owner can forge.
func FuzzOptsFile(f *testing.F) {
	f.Add(`/postgres "-D" "/data" "-o" "-p 1"`)
	f.Fuzz(func(t *testing.T, text string) {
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

	})
}
