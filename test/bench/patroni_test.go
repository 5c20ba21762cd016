package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

func BenchmarkPatroniSwitchover(b *testing.B) { patroniOutage(b, "switchover") }
func BenchmarkPatroniRestart(b *testing.B)    { patroniOutage(b, "restart") }

// patroniOutage compares moving both members with the one request to the leader that the move ends in.
func patroniOutage(b *testing.B, how string) {
	rig.Real(b)
	etcd, names := rig.StartEtcd(b), []string{"a", "b"}
	members := []*rig.Member{rig.NewMember(b, etcd, names[0], true), rig.NewMember(b, etcd, names[1], false)}
	members[0].SQL("create table heartbeat as select 0 as beats")

	pause := func(disturb func(leader int)) []time.Duration {
		leader := -1
		rig.Await(b, "one member leads and the other streams", func() bool {
			leader = slices.IndexFunc(members, func(m *rig.Member) bool { return m.Call("GET", "/primary", "") != "" })
			return leader >= 0 && members[1-leader].Call("GET", "/replica", "") != "" &&
				members[leader].SQL("select count(*) from pg_stat_replication where state = 'streaming'") == "1"
		})
		time.Sleep(3 * time.Second) // for the DCS to know that too
		before := members[leader].PID()
		wait := longestWait(b, func() { disturb(leader) }, members[leader].Cluster, members[1-leader].Cluster)
		rig.Equal(b, "the leader having restarted", members[leader].PID() != before, true)
		return wait
	}
	compare(b, 5, noTarget,
		side{"patroni", func() []time.Duration {
			return pause(func(leader int) {
				request := "{}"
				if how == "switchover" {
					request = fmt.Sprintf(`{"leader": %q}`, names[leader])
				}
				rig.Equal(b, "the request having worked", members[leader].Call("POST", "/"+how, request) != "", true)
			})
		}},
		side{"apply", func() []time.Duration {
			timing := pause(func(int) { timed(b, exec.Command("pghuge", "apply", "--yes", "--patroni-leader", how)) })
			members[0].WantHuge(true)
			members[1].WantHuge(true)
			rig.Pghuge(b, "rollback", "--yes", "--patroni-leader", "restart").Want(0, "applied")
			return timing
		}})
}
