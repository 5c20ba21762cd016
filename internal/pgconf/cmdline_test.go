package pgconf

import (
	"strings"
	"testing"
)

func TestParseCommandLine(t *testing.T) {
	for _, tc := range []struct{ args, dataDir, settings string }{
		{"", "", ""},
		{"-D /a -D/b", "/b", ""},
		{"-c a=b -cC=D --Huge-Pages=o-n -c a-b=c=d -c e=", "", "a=b c=D huge_pages=o-n a_b=c=d e="},
		{"-B 1GB -N10 -p 1 -k /s -h h -S 64 -W1", "",
			"shared_buffers=1GB max_connections=10 port=1 unix_socket_directories=/s listen_addresses=h work_mem=64 " +
				"post_auth_delay=1"},
		{"-ilFD /d", "/d", "listen_addresses=* ssl=true fsync=false"},
		{"-Fp1 -b-a=b", "", "fsync=false port=1 a=b"},
		{"-d 0 -d2", "", "log_min_messages=notice log_min_messages=debug2 log_connections=true " +
			"log_disconnections=true log_statement=all"},
		{"-fs -t planner", "", "enable_seqscan=false log_planner_stats=true"},
		{"-D --single -r -C -o -F", "--single", ""},
		{"-Z operand - -p1 -- -p2", "", "port=1"},
		{"-p1 --fork.lift=1", "", "port=1 fork.lift=1"},
	} {
		c := ParseCommandLine(strings.Fields(tc.args))
		var settings []string
		for _, s := range c.Settings {
			settings = append(settings, s.Name+"="+s.Value)
		}
		if got := strings.Join(settings, " "); !c.Server || c.DataDir != tc.dataDir || got != tc.settings {
			t.Errorf("%q: got server %t, directory %q, settings %q", tc.args, c.Server, c.DataDir, got)
		}
	}
}

func TestEmptyArgumentIsAnArgument(t *testing.T) {
	c := Config{}.With(ParseCommandLine([]string{"-h", "", "-p", "1"}).Settings)
	if c.Value("listen_addresses", "unset") != "" || c.Value("port", "") != "1" {
		t.Errorf("got %+v", c.Settings)
	}
}

func TestCommandLinesThatStartNoServer(t *testing.T) {
	for _, args := range []string{
		"--single -D /d postgres", "--boot", "--check", "-D /d -C port", "-FCport", "--version", "-V", "--help", "-?",
		"--describe-config", "--forkbackend", "--forkchild=backend 1", "-D", "-c port",
	} {
		if ParseCommandLine(strings.Fields(args)).Server {
			t.Errorf("%q passes for a server", args)
		}
	}
}
