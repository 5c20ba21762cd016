//go:build container

package guest

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// One resource of each kind.
const resources = `<resources>
<primitive id="unit" class="systemd" type="` + mainUnit + `">
  <operations><op id="unit-m" name="monitor" interval="2s" timeout="200s"/></operations>
</primitive>
<group id="group"><primitive id="ocf" class="ocf" provider="heartbeat" type="pgsql">
  <instance_attributes id="ocf-a">
    <nvpair id="ocf-1" name="pgdata" value="/srv/shared/ocf"/>
    <nvpair id="ocf-2" name="pgctl" value="/usr/lib/postgresql/17/bin/pg_ctl"/>
    <nvpair id="ocf-3" name="psql" value="/usr/lib/postgresql/17/bin/psql"/>
    <nvpair id="ocf-4" name="pgport" value="5433"/>
  </instance_attributes>
  <operations><op id="ocf-m" name="monitor" interval="60s" timeout="200s"/></operations>
</primitive></group>
<clone id="clone">
  <meta_attributes id="clone-a">
    <nvpair id="clone-1" name="promotable" value="true"/><nvpair id="clone-2" name="notify" value="true"/>
  </meta_attributes>
  <primitive id="paf" class="ocf" provider="heartbeat" type="pgsqlms">
    <instance_attributes id="paf-a">
      <nvpair id="paf-1" name="pgdata" value="/srv/paf"/>
      <nvpair id="paf-2" name="bindir" value="/usr/lib/postgresql/17/bin"/>
      <nvpair id="paf-3" name="pghost" value="/run/postgresql"/>
      <nvpair id="paf-4" name="pgport" value="5434"/>
    </instance_attributes>
    <operations><op id="paf-m" name="monitor" role="Promoted" interval="60s" timeout="200s"/></operations>
  </primitive>
</clone>
</resources>`

// startPacemaker makes the guest a cluster of one node. The pgsql resource's files are on a file system of their own.
func (g guest) startPacemaker() {
	g.Write("/tmp/cib.xml", `<cib validate-with="pacemaker-3.9" epoch="1" num_updates="0" admin_epoch="0"><configuration>
		<crm_config><cluster_property_set id="o"><nvpair id="o-1" name="stonith-enabled" value="false"/>
		<nvpair id="o-2" name="dc-deadtime" value="2s"/></cluster_property_set></crm_config><nodes/>`+resources+`
		<constraints/><op_defaults><meta_attributes id="d"><nvpair id="d-1" name="timeout" value="200s"/></meta_attributes>
		</op_defaults></configuration><status/></cib>`, 0o644)
	g.Run(`systemctl stop ` + mainUnit + `
		echo manual >/etc/postgresql/17/main/start.conf
		mkdir /srv/shared; mount -t tmpfs -o mode=755 shared /srv/shared
		copy() {
			cp -a /var/lib/postgresql/17/main $1
			printf '%s\n' "port = $2" 'shared_buffers = 16MB' "primary_conninfo = 'host=/nowhere application_name=lab'" >$1/postgresql.conf
			echo 'local all all trust' >$1/pg_hba.conf
			chown postgres: $1/*.conf
		}
		copy /srv/shared/ocf 5433; copy /srv/paf 5434
		sed -i 's/name: node1/name: lab/' /etc/corosync/corosync.conf
		install -o hacluster -g haclient -m 600 /tmp/cib.xml /var/lib/pacemaker/cib/cib.xml
		systemctl start pacemaker
		timeout 300 sh -c 'until grep -qs "^ready" /srv/paf/postmaster.pid && ! [ -e /srv/paf/standby.signal ]; do sleep 0.2; done' ||
			{ crm_mon -1; journalctl -n 60 -u pacemaker; exit 1; }
		crm_resource --wait`)
}

func TestPacemakersResourcesMoveByThePrintedStepsAndNoneFails(t *testing.T) {
	g := startContainer(t)
	g.startPacemaker()
	const pids = "head -qn1 /var/lib/postgresql/17/main/postmaster.pid /srv/{shared/ocf,paf}/postmaster.pid"
	before := g.Run(pids)

	owed := g.pghuge("apply --yes --detailed-exitcode").Want(3, "applied").
		WantFinding("warning", "setting-unmanaged", "edit_shared")
	rig.Equal(t, "the postmasters", g.Run(pids), before)
	rig.Equal(t, "the files with huge_pages = on",
		g.Run("grep -l '^huge_pages = on' /srv/{shared/ocf,paf}/postgresql*.conf "+mainConfig+" | xargs"),
		"/srv/paf/postgresql.conf "+mainConfig)

	for port, cluster := range []string{"17/main", "/srv/shared/ocf", "/srv/paf"} {
		g.Run(strings.Join(owed.PrintedSteps(cluster), "\n"))
		rig.Equal(t, cluster, g.sql(5432+port, "select current_setting('huge_pages_status'), pg_is_in_recovery()"), "on|f")
	}
	before = g.Run(pids)
	g.Run("crm_resource --wait")
	state := g.Run("crm_mon --one-shot --inactive --failcounts")
	if strings.Contains(strings.ToLower(state), "fail") || strings.Contains(state, "Stopped") {
		t.Fatal("Pacemaker has noticed the restarts")
	}

	// Two of them were now started by hand, and are Pacemaker's all the same.
	g.pghuge("rollback --yes --detailed-exitcode").Want(3, "applied")
	rig.Equal(t, "the postmasters after Pacemaker's return and a rollback", g.Run(pids), before)
}
