package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestPatroniMembersThatCannotSimplyBeRestarted(t *testing.T) {
	rig.Real(t)
	etcd := rig.StartEtcd(t)
	leader := rig.NewMember(t, etcd, "a", true)
	replica := rig.NewMember(t, etcd, "b", false)
	yaml, pid, leaderPID := rig.Read(t, replica.YAML), replica.PID(), leader.PID()
	only := "--cluster=test/b"
	rig.Policy(t, "[[cluster]]\nname = \"test/a\"\nskip = true")

	t.Log("with a wrong password the apply is undone")
	wrong := strings.Replace(yaml, rig.Secret, "wrong", 1)
	rig.Write(t, replica.YAML, wrong)
	apply(t, only).Want(1, "undone").WantError("failed", "401")
	rig.Equal(t, "the YAML", rig.Read(t, replica.YAML), wrong)
	rig.Equal(t, "the pool", rig.Pool(t), 0)

	t.Log("with no answer only the pool is set up")
	rig.Write(t, replica.YAML, strings.ReplaceAll(yaml, replica.REST, rig.FreeAddress(t)))
	apply(t, only, "--detailed-exitcode").Want(3, "applied").WantSteps("pool file").
		WantFinding("warning", "patroni-unreachable", "patronictl restart test b")
	rig.Write(t, replica.YAML, yaml)

	t.Log("in a paused cluster nothing restarts")
	replica.SetPause(true)
	wantNoSecret(t, apply(t, only, "--detailed-exitcode").Want(3,
		"applied").WantSteps("patroni-setting").WantFinding("warning", "patroni-paused"))
	rig.Equal(t, "the replica's postmaster", replica.PID(), pid)
	replica.SetPause(false)
	pooler := rig.StartPgBouncer(t, "nobody", []string{fmt.Sprintf("postgres = host=127.0.0.1 port=%d", replica.Port)})
	readers := sending(t, "select", pooler, "postgres")
	rig.Equal(t, "the clients held", apply(t, only).Want(0, "applied").WantSteps("restart").Restarts[0].ClientsHeld, 2)
	replica.WantHuge(true)
	apply(t, only).Want(0, "unchanged")

	rollback(t).Want(0, "applied").WantSteps("patroni-setting pool restart pool file")
	replica.WantHuge(false)
	replica.WantNothingPending()
	wantUnnoticed(t, pooler, readers)
	rig.Equal(t, "the YAML", rig.Read(t, replica.YAML), yaml)
	rig.Equal(t, "the pool", rig.Pool(t), 0)

	t.Log("a stopped member is configured for its next start")
	replica.StopPatroni()
	rig.Sh(t, `mkdir -p /etc/patroni; ln -s "$1" /etc/patroni/b.yml`, replica.YAML)
	t.Cleanup(func() { rig.Sh(t, "rm -r /etc/patroni") })
	apply(t, "--pgdata", replica.DataDir).Want(0, "applied").WantSteps("pool file patroni-setting")
	replica.StartPatroni("/replica")
	replica.WantHuge(true)
	rig.Equal(t, "the leader's postmaster", leader.PID(), leaderPID)
}
