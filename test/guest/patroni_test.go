//go:build container

package guest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

const (
	// A member's name, REST port, lines for restapi, port, and lines for postgresql.
	memberYAML = `scope: lab
name: %s
etcd3: {host: "127.0.0.1:2379"}
restapi:
  listen: 0.0.0.0:%d
  connect_address: 127.0.0.1:%[2]d
  authentication: {username: admin, password: ` + rig.Secret + `}
%s
bootstrap:
  dcs:
    ttl: 120
    loop_wait: 1
    retry_timeout: 50
    postgresql:
      parameters: {shared_buffers: 32MB}
      pg_hba: [local all all trust, host all all 127.0.0.1/32 trust, host replication all 127.0.0.1/32 trust]
postgresql:  # this comment stays
  listen: 127.0.0.1:%d
  connect_address: 127.0.0.1:%[4]d
  bin_dir: /usr/lib/postgresql/17/bin
  pgpass: /tmp/pgpass%[4]d
  authentication:
    superuser: {username: postgres}
    replication: {username: postgres, password: ` + rig.Secret + `}
%s
`
)

// startPatroni makes 17/main the leader "a" in Debian's layout, beside its packaged unit, and clones "b" in the
// plain layout, with TLS.
func (g guest) startPatroni() {
	g.Write("/etc/patroni/a.yml", fmt.Sprintf(memberYAML, "a", 8008, "", 5432,
		"  data_dir: /var/lib/postgresql/17/main\n  config_dir: /etc/postgresql/17/main\n  parameters:\n"+
			"    # so does this one\n    work_mem: 5MB"), 0o644)
	g.Write("/etc/patroni/b.yml", fmt.Sprintf(memberYAML, "b", 8009,
		"  certfile: /etc/ssl/certs/ssl-cert-snakeoil.pem\n  keyfile: /etc/ssl/private/ssl-cert-snakeoil.key", 5433,
		"  data_dir: /var/lib/postgresql/b\n  basebackup: [{checkpoint: fast}, no-sync, no-manifest]"), 0o644)
	g.Copy("testdata/writer.py", "/run/writer.py")
	g.sql(5432, "create table writes (n int)")
	g.Run(`systemctl start --no-block etcd
		systemctl stop ` + mainUnit + `
		: >` + mainConfig + `
		install -o postgres /dev/null /var/lib/postgresql/17/main/postgresql.conf # for the clone
		printf 'local all all trust\nhost all all 127.0.0.1/32 trust\nhost replication all 127.0.0.1/32 trust\n' >/etc/postgresql/17/main/pg_hba.conf
		systemctl start etcd patroni@a`)
	g.awaitPatroni("http://127.0.0.1:8008/primary", "running")
	g.Run("systemctl start patroni@b")
	g.awaitPatroni("https://127.0.0.1:8009/replica", "streaming")
}

func (g guest) awaitPatroni(url, text string) {
	g.t.Helper()
	g.Run(fmt.Sprintf(`timeout 400 sh -c 'until curl -skf %s | grep -q %s; do sleep 0.2; done' || { journalctl -n 60 -u 'patroni*'; exit 1; }`, url, text))
}

func (g guest) setDCS(json string) {
	g.Run(fmt.Sprintf(`curl -sf -u admin:%s -X PATCH -d '%s' http://127.0.0.1:8008/config`, rig.Secret, json))
}

func TestPatroniMembersMoveWithOneSwitchoverAndNoLostWrite(t *testing.T) {
	g := startContainer(t)
	g.startPatroni()
	g.Run("systemd-run --quiet --unit writer python3 /run/writer.py; " +
		"timeout 100 sh -c 'until [ -s /run/acknowledged ]; do sleep 0.2; done'")
	const (
		units = "systemctl show -p InvocationID patroni@a patroni@b " + mainUnit
		yamls = "cat /etc/patroni/?.yml"
	)
	invocations, original, leader := g.Run(units), g.Run(yamls), g.pid()
	firstTimeline := g.sql(5432, "select ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int")
	var outputs []string
	pghuge := func(args string) rig.Report {
		t.Helper()
		report := g.pghuge(args + " --log-level trace")
		outputs = append(outputs, report.Stdout, report.Stderr)
		return report
	}

	// A pool that cannot be had, for a value that is only pending in the DCS.
	g.setDCS(`{"postgresql": {"parameters": {"shared_buffers": "64GB"}}}`)
	g.awaitPatroni("https://127.0.0.1:8009/config", "64GB")
	replica := pghuge("apply --yes --patroni-leader switchover").WantRefusal("memory-share").Cluster("lab/b").PID
	g.setDCS(`{"postgresql": {"parameters": {"shared_buffers": "32MB"}}}`)
	g.awaitPatroni("https://127.0.0.1:8009/config", "32MB")
	rig.Equal(t, "the replica's postmaster", g.number("head -n1 /var/lib/postgresql/b/postmaster.pid"), replica)

	report := pghuge("apply --yes --detailed-exitcode").Want(3, "applied").
		WantSteps("pool file patroni-setting patroni-setting restart").WantFinding("warning", "restart-owed", "leader")
	rig.Equal(t, "the replica on huge pages", g.sql(5433, "show huge_pages_status"), "on")
	rig.Equal(t, "the leader's postmaster", g.pid(), leader)
	rig.Equal(t, "the leader's role", report.Cluster("17/main").Patroni.Role, "leader")
	rig.Equal(t, "the pool", g.pool(), report.Cluster("17/main").PagesNeeded+report.Cluster("lab/b").PagesNeeded)
	rig.Equal(t, "huge_pages in the DCS or in what replicas copy", strings.Contains(
		g.Run("curl -sf http://127.0.0.1:8008/config; cat /etc/postgresql/17/main/postgresql.base.conf"), "huge_pages"), false)

	report = pghuge("apply --yes --detailed-exitcode --patroni-leader switchover").Want(0, "applied").WantSteps("restart")
	g.wantHuge("on")
	rig.Equal(t, "the new leader's role", report.Cluster("lab/b").Patroni.Role, "leader")

	// Patroni's own restart would miss the hook, so it relies on pages on demand until the pool has been refitted.
	g.setDCS(`{"postgresql": {"parameters": {"shared_buffers": "48MB"}}}`)
	g.awaitPatroni("https://127.0.0.1:8009/config", "48MB")
	g.pghuge("check").Want(1, "unchanged").WantFinding("warning", "on-demand", "its next start")
	g.Run("systemctl start $(systemctl show --value -p Unit pghuge-refit.timer)")
	g.pghuge("check").WantHas("on-demand", false).WantHas("start-would-fail", false)

	pghuge("rollback --yes --detailed-exitcode --patroni-leader restart").Want(0, "applied")
	g.wantHuge("off")
	rig.Equal(t, "the leader after the rollback",
		g.sql(5433, "select current_setting('huge_pages_status'), pg_is_in_recovery()"), "off|f")
	rig.Equal(t, "a pending restart", strings.Contains(g.Run("curl -sf http://127.0.0.1:8008/patroni; "+
		"curl -skf https://127.0.0.1:8009/patroni"), "pending_restart"), false)
	rig.Equal(t, "the pool after the rollback", g.pool(), 0)
	rig.Equal(t, "the members' files", g.Run(yamls), original)
	rig.Equal(t, "the units' starts", g.Run(units), invocations)
	rig.Equal(t, "the changes of leader",
		g.sql(5433, "select ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int - "+firstTimeline), "1")

	g.Run("n=$(wc -l </run/acknowledged); until [ $(wc -l </run/acknowledged) -gt $n ]; do sleep 0.2; done; " +
		"systemctl stop writer")
	stored := strings.Fields(g.sql(5433, "select n from writes"))
	for _, number := range strings.Fields(g.Read("/run/acknowledged")) {
		if !slices.Contains(stored, number) {
			t.Fatalf("the acknowledged write %s is lost", number)
		}
	}

	// One member moves now, although it does not stream, and the other when the host boots.
	g.Run(`echo 'tags: {nostream: true}' >>/etc/patroni/a.yml; systemctl reload patroni@a
		timeout 100 sh -c 'while pgrep -f "[w]alreceiver"; do sleep 0.2; done'`)
	g.awaitPatroni("https://127.0.0.1:8009/cluster", "nostream")
	pghuge("apply --yes --cluster 17/main").Want(0, "applied").WantSteps("pool file patroni-setting restart")
	pghuge("apply --yes --at-boot --detailed-exitcode").Want(3, "applied")
	g.Run(`sed -i /nostream/d /etc/patroni/a.yml; echo manual >/etc/postgresql/17/main/start.conf
		systemctl enable --no-reload pghuge.service etcd patroni@a patroni@b
		systemctl stop patroni@a patroni@b`)
	g.container.Reboot()
	g.awaitPatroni("http://127.0.0.1:8008/cluster", "streaming")
	for _, port := range []int{5432, 5433} {
		rig.Equal(t, "a member after the reboot",
			g.sql(port, "select current_setting('huge_pages'), current_setting('huge_pages_status')"), "on|on")
	}
	pghuge("apply --yes --detailed-exitcode").Want(0, "unchanged")
	rig.Equal(t, "the password in the output or the journal",
		strings.Contains(strings.Join(outputs, "")+g.Run("cat /var/lib/pghuge/*"), rig.Secret), false)
}
