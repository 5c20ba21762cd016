package host

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/parse"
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

func TestWritersBehindPgBouncerAreHeldUntilTheNewLeaderTakesWrites(t *testing.T) {
	rig.Real(t)
	const home = "/var/lib/postgresql"
	etcd := rig.StartEtcd(t)
	leader := rig.NewMember(t, etcd, "a", true)
	replica := rig.NewMember(t, etcd, "b", false, "pre_promote: /bin/sh "+home+"/pre-promote")
	leader.SQL("create table orders (n int)")
	entry := leader.Write("../leader.ini", fmt.Sprintf("shop = host=127.0.0.1 port=%d dbname=postgres\n", leader.Port))
	pooler := rig.StartPgBouncer(t, "postgres", []string{"%include " + entry})

	// This is the manual's script. The promotion is made to come after the old leader's return as a replica.
	script := strings.NewReplacer("/etc/pgbouncer/leader.ini", entry, "dbname=shop", "dbname=postgres",
		"-h /run/postgresql -p 6432", fmt.Sprintf("-h %s -p %d", pooler.Dir, pooler.Port),
	).Replace(strings.Join(rig.ManualCommands(t, "patroni.md", "A switchover that writers do not notice"), "\n"))
	rig.Write(t, home+"/lead-to", script+"\n")
	rig.Write(t, home+"/pre-promote", fmt.Sprintf("until pg_isready -qh 127.0.0.1 -p %d; do sleep 0.1; done\n"+
		"sleep 0.5\ndate +%%s%%N >%s/promoted\nsh %[2]s/lead-to 127.0.0.1 %d\n", leader.Port, home, replica.Port))
	wantReplicates(t, leader.Cluster, replica.Cluster)
	rig.Await(t, "the leader knows of its replica", func() bool {
		return strings.Count(leader.Call("GET", "/cluster", ""), `"timeline":`) == 2
	})

	load := writers(t, pooler, "shop")
	report := forceRestart(t, leader.Cluster, "--patroni-leader", "switchover").Want(0, "applied").WantHas("clients-not-held", false)
	commits := wantUnnoticed(t, pooler, load)
	rig.Equal(t, "the rows on the new leader", replica.SQL("select count(*) from orders"), fmt.Sprint(commits))
	wantOutageCovers(t, report, time.Unix(0, parse.Int(strings.TrimSpace(rig.Read(t, home+"/promoted")))))
	wantNothingHeld(t, pooler)
	t.Logf("reported %.2f s; the writers waited %s", report.Restarts[0].OutageSeconds, load.Seen().LongestWait)
}
