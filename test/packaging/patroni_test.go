//go:build packages

package packaging

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestThePatroniPlaybookMovesRealMembersAndARollbackLeavesNothingPending(t *testing.T) {
	if !insideSandbox(t) {
		return
	}
	etcd := rig.StartEtcd(t)
	leader := rig.NewMember(t, etcd, "a", true)
	leader.SetDCS(`{"postgresql": {"parameters": {"max_connections": 700}}}`, "700")
	rig.Await(t, "the leader runs with that", func() bool {
		return leader.Call("POST", "/restart", "{}") != "" && leader.SQL("show max_connections") == "700"
	})
	replica := rig.NewMember(t, etcd, "b", false)
	members := []*rig.Member{leader, replica}
	yamls := rig.Read(t, leader.YAML) + rig.Read(t, replica.YAML)

	// A replica starts with the 700 of pg_control, and more slowly than Patroni waits for. It then takes a while to be
	// the synchronous standby again, and until then Patroni refuses a switchover.
	replica.SetDCS(`{"synchronous_mode": true, "primary_start_timeout": 1, "postgresql": {
		"parameters": {"max_connections": 100}, "recovery_conf": {"restore_command": "sleep 0.7; false"}}}`, "sleep")
	rig.Await(t, "the replica is synchronous", func() bool { return replica.Call("GET", "/sync", "") != "" })
	leader.SQL("create table orders as select 1")
	starts := func() int { return strings.Count(rig.Read(t, replica.Log), "starting PostgreSQL") }
	before := starts()

	c := controllerOf(t, []*rig.Cluster{leader.Cluster}, []*rig.Cluster{replica.Cluster})
	const hosts = "--extra-vars=pghuge_hosts=postgresql"
	c.Play("pghuge.postgresql.patroni", hosts).WantChanged(3)
	rig.Equal(t, "the replica's starts", starts()-before, 1)
	rig.Equal(t, "Patroni having given up on that start",
		strings.Contains(rig.Read(t, replica.Log), "Still starting up"), true)
	rig.Equal(t, "the new leader", replica.SQL("select pg_is_in_recovery(), count(*) from orders"), "f|1")
	rig.Equal(t, "the old leader", leader.SQL("select pg_is_in_recovery(), current_setting('max_connections')"), "t|700")
	for _, m := range members {
		m.WantHuge(true)
	}
	c.Play("pghuge.postgresql.patroni", hosts).WantChanged(0)

	replica.SetDCS(`{"postgresql": {"parameters": {"max_connections": 700}, "recovery_conf": null}}`, "700")
	c.Play("pghuge.postgresql.patroni", hosts, "-e", "pghuge_state=absent").WantChanged(3)
	for _, m := range members {
		m.WantHuge(false)
		m.WantNothingPending()
	}
	rig.Equal(t, "the members' files", rig.Read(t, leader.YAML)+rig.Read(t, replica.YAML), yamls)
	rig.Equal(t, "the pool", rig.Pool(t), 0)
}
