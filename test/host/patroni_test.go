package host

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

	"github.com/pghuge/pghuge/test/rig"
)

// patroniMember is a real Patroni, started by hand, around a cluster.
type patroniMember struct {
	*rig.Cluster
	t          *testing.T
	yaml, rest string
	daemon     *exec.Cmd
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

func startEtcd(t *testing.T) string {
	program := rig.Tools() + "/patroni/bin/etcd"
	if _, err := os.Stat(program); err != nil {
		rig.Lacks(t, "Patroni and etcd: scripts/setup.sh patroni unpacks them")
	}
	client, peer := "http://"+freeAddress(t), "http://"+freeAddress(t)
	etcd := exec.Command(program, "--data-dir=/var/lib/postgresql/etcd", "--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer, "--election-timeout=500")
	rig.Must(t, etcd.Start())
	t.Cleanup(func() { _, _ = etcd.Process.Kill(), etcd.Wait() })
	rig.Await(t, "etcd is up", func() bool { return strings.Contains(call("GET", client+"/health", ""), "true") })
	return strings.TrimPrefix(client, "http://")
}

// call returns the answer to a request that worked, or "".
func call(method, url, body string) string {
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	request.SetBasicAuth("admin", secret)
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

func newPatroniMember(t *testing.T, etcd, name string, leads bool) *patroniMember {
	m := &patroniMember{Cluster: rig.NewCluster(t), t: t, yaml: "/var/lib/postgresql/" + name + ".yml", rest: freeAddress(t)}
	if !leads {
		rig.Must(t, os.RemoveAll(m.DataDir))
	}
	rig.Write(t, m.yaml, fmt.Sprintf(`scope: test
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
`, name, etcd, m.rest, secret, fmt.Sprint("127.0.0.1:", 20000+m.Port), m.DataDir, m.BinDir))
	m.Port += 20000
	rig.Sh(t, `chown postgres: "$1"; chmod 600 "$1"`, m.yaml)
	m.start(map[bool]string{true: "/primary", false: "/replica"}[leads])
	t.Cleanup(m.stop)
	return m
}

func (m *patroniMember) start(role string) {
	tools := rig.Tools() + "/patroni"
	m.daemon = m.Command("")
	m.daemon.Path, m.daemon.Err, m.daemon.Args = "/usr/bin/python3", nil, []string{"/usr/bin/python3", tools + "/bin/patroni", m.yaml}
	m.daemon.Env = []string{"PATH=/usr/bin:/bin", "PYTHONPATH=" + tools + "/lib/python3/dist-packages"}
	log, err := os.OpenFile(m.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	rig.Must(m.t, err)
	m.daemon.Stdout, m.daemon.Stderr = log, log
	rig.Must(m.t, m.daemon.Start())
	rig.Must(m.t, log.Close())
	m.await(role, "running")
}

func (m *patroniMember) stop() {
	if m.daemon.ProcessState == nil {
		_, _ = m.daemon.Process.Signal(syscall.SIGTERM), m.daemon.Wait()
	}
	if m.t.Failed() {
		m.t.Log(rig.Sh(m.t, `grep -v 'no action' "$1" | tail -n 30`, m.Log))
	}
}

func (m *patroniMember) await(path, text string) {
	rig.Await(m.t, path+" says "+text, func() bool { return strings.Contains(call("GET", "http://"+m.rest+path, ""), text) })
}

func (m *patroniMember) setPause(paused bool) {
	call("PATCH", "http://"+m.rest+"/config", fmt.Sprintf(`{"pause": %t}`, paused))
	m.await("/config", fmt.Sprintf(`"pause": %t`, paused))
}

func TestPatroniMembersThatCannotSimplyBeRestarted(t *testing.T) {
	rig.Real(t)
	etcd := startEtcd(t)
	leader := newPatroniMember(t, etcd, "a", true)
	replica := newPatroniMember(t, etcd, "b", false)
	yaml, pid, leaderPID := rig.Read(t, replica.yaml), replica.PID(), leader.PID()
	only := "--cluster=test/b"
	rig.Policy(t, "[[cluster]]\nname = \"test/a\"\nskip = true")

	t.Log("with a wrong password the apply is undone")
	wrong := strings.Replace(yaml, secret, "wrong", 1)
	rig.Write(t, replica.yaml, wrong)
	apply(t, only).Want(1, "undone").WantError("failed", "401")
	rig.Equal(t, "the YAML", rig.Read(t, replica.yaml), wrong)
	rig.Equal(t, "the pool", rig.Pool(t), 0)

	t.Log("with no answer only the pool is set up")
	rig.Write(t, replica.yaml, strings.ReplaceAll(yaml, replica.rest, freeAddress(t)))
	apply(t, only, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file").WantFinding("warning", "patroni-unreachable", "patronictl restart test b")
	rig.Write(t, replica.yaml, yaml)

	t.Log("in a paused cluster nothing restarts")
	replica.setPause(true)
	wantNoSecret(t, apply(t, only, "--detailed-exitcode").Want(3, "applied").WantSteps("patroni-setting").WantFinding("warning", "patroni-paused"))
	rig.Equal(t, "the replica's postmaster", replica.PID(), pid)
	replica.setPause(false)
	apply(t, only).Want(0, "applied").WantSteps("restart")
	replica.WantHuge(true)
	apply(t, only).Want(0, "unchanged")

	rollback(t).Want(0, "applied").WantSteps("patroni-setting patroni-setting restart pool patroni-setting file")
	replica.WantHuge(false)
	rig.Equal(t, "the YAML", rig.Read(t, replica.yaml), yaml)
	rig.Equal(t, "the pool", rig.Pool(t), 0)

	t.Log("a stopped member is configured for its next start")
	replica.stop()
	rig.Sh(t, `mkdir -p /etc/patroni; ln -s "$1" /etc/patroni/b.yml`, replica.yaml)
	t.Cleanup(func() { rig.Sh(t, "rm -r /etc/patroni") })
	apply(t, "--pgdata", replica.DataDir).Want(0, "applied").WantSteps("pool file patroni-setting")
	replica.start("/replica")
	replica.WantHuge(true)
	rig.Equal(t, "the leader's postmaster", leader.PID(), leaderPID)
}
