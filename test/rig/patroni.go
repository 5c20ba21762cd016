package rig

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// Secret is the password that tests plant, and then look for in the output.
const Secret = "hunter2"

// Member is a real Patroni, started by hand, around a cluster.
type Member struct {
	*Cluster
	// YAML is the path of its configuration, and REST the address of its API.
	YAML, REST string
	daemon     *exec.Cmd
}

// FreeAddress is a port on the loopback that nothing listens on.
func FreeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// StartEtcd returns the address of a new etcd.
func StartEtcd(t testing.TB) string {
	program := Tools() + "/patroni/bin/etcd"
	if _, err := os.Stat(program); err != nil {
		Lacks(t, "Patroni and etcd: scripts/setup.sh patroni unpacks them")
	}
	client, peer := "http://"+FreeAddress(t), "http://"+FreeAddress(t)
	etcd := exec.Command(program, "--data-dir=/var/lib/postgresql/etcd", "--listen-client-urls="+client,
		"--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--election-timeout=500")
	Must(t, etcd.Start())
	t.Cleanup(func() { _, _ = etcd.Process.Kill(), etcd.Wait() })
	Await(t, "etcd is up", func() bool { return strings.Contains(call("GET", client+"/health", ""), "true") })
	return strings.TrimPrefix(client, "http://")
}

// call returns the answer to a request that worked, or "".
func call(method, url, body string) string {
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	request.SetBasicAuth("admin", Secret)
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode < 300 {
		return string(answer) + "\n"
	}
	return ""
}

// NewMember starts the leader, or a replica that is cloned from it. The settings go into its section postgresql.
func NewMember(t testing.TB, etcd, name string, leads bool, settings ...string) *Member {
	m := &Member{Cluster: NewCluster(t), YAML: "/var/lib/postgresql/" + name + ".yml", REST: FreeAddress(t)}
	role := "/primary"
	if !leads {
		role = "/replica"
		Must(t, os.RemoveAll(m.DataDir))
	}
	Write(t, m.YAML, fmt.Sprintf(`scope: test
name: %s
etcd3: {host: %q}
restapi:
  listen: %s
  connect_address: %[3]s
  authentication: {username: admin, password: %s}
bootstrap: {dcs: {loop_wait: 1}}
postgresql:
  listen: %s
  connect_address: %[5]s
  data_dir: %s
  bin_dir: %s
  pgpass: %[6]s.pgpass
  basebackup: [{checkpoint: fast}]
  authentication: {superuser: {username: postgres}, replication: {username: postgres}}
`, name, etcd, m.REST, Secret, fmt.Sprint("127.0.0.1:", 20000+m.Port), m.DataDir, m.BinDir))
	for _, setting := range settings {
		Write(t, m.YAML, Read(t, m.YAML)+"  "+setting+"\n")
	}
	m.Port += 20000
	Sh(t, `chown postgres: "$1"; chmod 600 "$1"`, m.YAML)
	m.StartPatroni(role)
	t.Cleanup(m.StopPatroni)
	if leads {
		m.awaitTrue("select not pg_is_in_recovery()") // Patroni calls itself the primary before the promotion has ended
	}
	return m
}

// StartPatroni starts it and waits until a path such as /replica answers.
func (m *Member) StartPatroni(role string) {
	tools := Tools() + "/patroni"
	m.daemon = m.Command("")
	m.daemon.Path, m.daemon.Err, m.daemon.Args = "/usr/bin/python3", nil,
		[]string{"/usr/bin/python3", tools + "/bin/patroni", m.YAML}
	m.daemon.Env = []string{"PATH=/usr/bin:/bin", "PYTHONPATH=" + tools + "/lib/python3/dist-packages"}
	log, err := os.OpenFile(m.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	Must(m.t, err)
	m.daemon.Stdout, m.daemon.Stderr = log, log
	Must(m.t, m.daemon.Start())
	Must(m.t, log.Close())
	m.await(role, "running")
}

// StopPatroni stops it, and with it the server.
func (m *Member) StopPatroni() {
	if m.daemon.ProcessState == nil {
		_, _ = m.daemon.Process.Signal(syscall.SIGTERM), m.daemon.Wait()
	}
	if m.t.Failed() {
		m.t.Log(Sh(m.t, `grep -v 'no action' "$1" | tail -n 30`, m.Log))
	}
}

// Call asks the API, and returns "" unless that works.
func (m *Member) Call(method, path, body string) string {
	return call(method, "http://"+m.REST+path, body)
}

func (m *Member) await(path, text string) {
	Await(m.t, path+" says "+text, func() bool { return strings.Contains(m.Call("GET", path, ""), text) })
}

// SetDCS changes the cluster's configuration, and waits until this member has taken up a text of it.
func (m *Member) SetDCS(patch, text string) {
	Await(m.t, "the DCS is changed", func() bool { return m.Call("PATCH", "/config", patch) != "" })
	Await(m.t, "the member has "+text, func() bool {
		saved, _ := os.ReadFile(m.DataDir + "/patroni.dynamic.json")
		return strings.Contains(string(saved), text)
	})
}

// WantNothingPending asserts that neither Patroni nor the server has a setting that waits for a restart.
func (m *Member) WantNothingPending() {
	m.t.Helper()
	Equal(m.t, "the pending settings", m.SQL("select name from pg_settings where pending_restart"), "")
	Equal(m.t, "Patroni's pending restart", strings.Contains(m.Call("GET", "/patroni", ""), "pending_restart"), false)
}

// SetPause pauses or resumes the cluster.
func (m *Member) SetPause(paused bool) {
	m.Call("PATCH", "/config", fmt.Sprintf(`{"pause": %t}`, paused))
	m.await("/config", fmt.Sprintf(`"pause": %t`, paused))
}
