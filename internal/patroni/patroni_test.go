package patroni

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
)

var layouts = []struct{ name, before, after string }{
	{"a block", "postgresql:\n  parameters:  # ours\n    # why\n    a: 1\n",
		"postgresql:\n  parameters:  # ours\n    huge_pages: \"on\"\n    # why\n    a: 1\n"},
	{"an old value", "postgresql:\n  parameters:\n    huge_pages: 'try' # é\n",
		"postgresql:\n  parameters:\n    huge_pages: \"on\" # é\n"},
	{"no parameters", "postgresql:\n    a: 1\nb: 2",
		"postgresql:\n    parameters:\n        huge_pages: \"on\"\n    a: 1\nb: 2"},
	{"empty parameters at the end", "postgresql:\n  parameters:", "postgresql:\n  parameters:\n    huge_pages: \"on\""},
	{"CRLF and a BOM", "\ufeffpostgresql:\r\n  parameters:\r\n    a: 1\r\n",
		"\ufeffpostgresql:\r\n  parameters:\r\n    huge_pages: \"on\"\r\n    a: 1\r\n"},
	{"flow style", "postgresql: {é: é, parameters: {a: 1}}\n",
		"postgresql: {é: é, parameters: {huge_pages: \"on\", a: 1}}\n"},
	{"an empty flow", "postgresql:\n  parameters: {}\n", "postgresql:\n  parameters: {huge_pages: \"on\"}\n"},
	{"a flow without parameters", "postgresql: {password: x}\n",
		"postgresql: {parameters: {huge_pages: \"on\"}, password: x}\n"},
	{"the bootstrap section is another",
		"bootstrap:\n  dcs:\n    postgresql:\n      parameters:\n        huge_pages: off\npostgresql:\n  a: 1\n",
		"bootstrap:\n  dcs:\n    postgresql:\n      parameters:\n        huge_pages: off\npostgresql:\n  parameters:\n    huge_pages: \"on\"\n  a: 1\n"},
	{"a merge", "x: &x {huge_pages: try}\npostgresql:\n  parameters:\n    <<: *x\n",
		"x: &x {huge_pages: try}\npostgresql:\n  parameters:\n    huge_pages: \"on\"\n    <<: *x\n"},
}

func TestAnEditKeepsTheLayoutAndIsUndoneToTheByte(t *testing.T) {
	for _, test := range layouts {
		after, edit, err := Set([]byte(test.before), "huge_pages", "on")
		if err != nil || string(after) != test.after {
			t.Errorf("%s: got %q, %v", test.name, after, err)
		}
		if back, _ := Revert(after, edit); string(back) != test.before {
			t.Errorf("%s: reverted to %q", test.name, back)
		}
	}
}

func TestRevertKeepsWhatOthersDidSince(t *testing.T) {
	_, edit, _ := Set([]byte("postgresql:\n  a: 1\n"), "huge_pages", "on")
	for today, want := range map[string]string{
		"postgresql:\n  parameters:\n    huge_pages: \"on\"\n    b: 2\n  a: 1\n": "postgresql:\n  parameters:\n    b: 2\n  a: 1\n",
		"postgresql:\n  a: 1\n  parameters: {huge_pages: 'on', b: 2}\n":          "postgresql:\n  a: 1\n  parameters: {b: 2}\n",
		"postgresql:\n  parameters:\n    huge_pages: \"OFF\"\n  a: 1\n":          "postgresql:\n  a: 1\n",
		"postgresql:\n  parameters:\n    huge_pages: \"off\"\n":                  "postgresql:\n  parameters:\n    huge_pages: \"off\"\n",
	} {
		if got, _ := Revert([]byte(today), edit); string(got) != want {
			t.Errorf("%q became %q, want %q", today, got, want)
		}
	}
}

func TestWhatCannotBeEditedIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, content := range []string{
		"x: &x {password: hunter2}\npostgresql:\n  parameters: *x\n", "postgresql: [hunter2]\n", "password: *hunter2\n",
		"a: &a [*a, hunter2]\n", "hunter2",
	} {
		if _, _, err := Set([]byte(content), "huge_pages", "on"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", content, err)
		}
	}
}

func FuzzYAML(f *testing.F) {
	for _, test := range layouts {
		f.Add([]byte(test.before))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		Options(map[string]string{"max_connections": string(content)}, map[string]string{"max_wal_senders": string(content)}, true)
		Revert(content, Edit{Name: "huge_pages", Value: "on", Lead: "huge_pages: "})
		after, edit, err := Set(content, "huge_pages", "on")
		if err != nil {
			return
		}
		if parameters, err := ParseDynamic(after); err != nil || parameters["huge_pages"] != "on" {
			t.Errorf("after the edit: %v, %v", parameters, err)
		}
		if back, _ := Revert(after, edit); !bytes.Equal(back, content) {
			t.Errorf("reverted to %q", back)
		}
	})
}

func TestOptionsFollowTheDCSAndAReplicasControlFile(t *testing.T) {
	options := Options(map[string]string{"max_connections": "500", "max_wal_senders": "1", "max_worker_processes": "4"},
		map[string]string{"max_worker_processes": "16"}, false)
	got := fmt.Sprint(options["max_connections"], " ", options["max_wal_senders"], " ", options["max_worker_processes"],
		" ", options["max_locks_per_transaction"])
	if got != "500 10 16 64" {
		t.Errorf("got %s", got)
	}
}

func TestTheAPIUsesTheMembersOwnCertificateAndPassword(t *testing.T) {
	var restarts []string
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "admin:from the environment" {
			http.Error(w, "not authenticated", http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		restarts = append(restarts, r.URL.Path+string(body))
	}))
	defer server.Close()
	root := safefile.Root{Dir: t.TempDir()}
	restart := func(certificate []byte, password string) error {
		for name, content := range map[string]string{
			"/own.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
			"/a.yml":   "restapi: {listen: '" + server.Listener.Addr().String() + "', certfile: /own.pem}",
			"/b.yml":   "restapi: {authentication: {username: admin, password: from the file}}",
		} {
			if err := os.WriteFile(root.Path(name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		config, err := Load(root, "/", map[string]string{"PATRONI_RESTAPI_PASSWORD": password})
		if err != nil {
			t.Fatal(err)
		}
		api, err := config.API(root)
		if err != nil {
			t.Fatal(err)
		}
		return api.Restart(t.Context(), true)
	}

	if err := restart([]byte("another"), "from the environment"); err == nil {
		t.Error("a certificate that is not the member's was accepted")
	}
	if err := restart(server.Certificate().Raw, ""); err == nil || !strings.Contains(err.Error(), "401") ||
		strings.Contains(err.Error(), "from the") {
		t.Errorf("a wrong password gave %v", err)
	}
	if err := restart(server.Certificate().Raw, "from the environment"); err != nil ||
		fmt.Sprint(restarts) != `[/restart{"role":"replica"}]` {
		t.Errorf("got %v, %v", restarts, err)
	}
}

func TestCitusAndARolesOwnParametersAreAdded(t *testing.T) {
	c, err := assemble("", []File{{"a.yml", []byte(`
citus: {group: 0, database: citus}
postgresql:
  parameters: {shared_buffers: 1GB, shared_preload_libraries: "pg_cron, citus"}
  parameters_primary: {shared_buffers: 2GB, max_connections: 999}`)}}, nil)
	dynamic, _ := ParseDynamic([]byte(`{"synchronous_mode": true, "postgresql": {"parameters_replica": {"wal_buffers": 9}}}`))
	primary, replica := c.Writes(dynamic, "primary"), c.Writes(dynamic, "replica")
	got := fmt.Sprint([]string{
		primary["shared_preload_libraries"], primary["shared_buffers"], primary["max_connections"], primary["wal_buffers"],
		replica["shared_buffers"], replica["wal_buffers"], dynamic[SynchronousMode],
		Options(dynamic, nil, c.Citus)["max_prepared_transactions"],
	})
	if err != nil || got != "[citus,pg_cron 2GB   1GB 9 true 200]" {
		t.Errorf("got %s, %v", got, err)
	}
}
