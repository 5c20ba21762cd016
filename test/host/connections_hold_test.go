package host

import (
	"context"
	"encoding/json"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/hold"
	"github.com/pghuge/pghuge/internal/hold/connections"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

// holdTarget is a running cluster as a restart would hand it to a hold. What the hold reports goes into findings.
func holdTarget(t *testing.T, c *rig.Cluster, findings *finding.List) hold.Target {
	owner, _ := proc.Of(safefile.Root{}, c.PID()).Status().User()
	owner.Name = c.User
	target := hold.Target{Options: hold.Options{HoldConnections: true}}
	target.Host = machine.Host{Run: command.Exec{}}
	target.Instance = cluster.Instance{
		DataDir: c.DataDir, Home: c.DataDir, ConfigFile: c.Config, BinDir: c.BinDir, Version: rig.DebianMajor(t), Owner: owner,
	}
	target.Report = func(f finding.Finding) { *findings = append(*findings, f) }
	target.Server = postmaster.Find(target.Host, target.Instance)
	return target
}

// stoppingUnit is a launcher whose stop never gets anywhere.
type stoppingUnit struct{ control.Driver }

func (stoppingUnit) Job(context.Context, control.Control) (control.Job, error) {
	return control.Job{What: "stopping"}, nil
}

func engaged(t *testing.T, target hold.Target) *connections.Connections {
	held := new(connections.Connections)
	rig.Must(t, held.Prepare(t.Context(), target))
	rig.Must(t, held.Engage(t.Context(), target))
	t.Cleanup(func() { held.Release(t.Context(), target) })
	return held
}

func TestWhoIsHeldAndForHowLong(t *testing.T) {
	c := running(t, "listen_addresses = '127.0.0.1'")
	var findings finding.List
	// ownerGetsIn waits for longer than any hold lasts, and reports whether the hold is still on.
	ownerGetsIn := func(t *testing.T) bool {
		rig.Must(t, c.Run("psql", "-X", "-h", "127.0.0.1", "-c", "select"))
		return !fromHere.answers("127.0.0.1", c.Port, 50*time.Millisecond)
	}

	t.Run("pghuge's own login gets through", func(t *testing.T) {
		target := holdTarget(t, c, &findings)
		target.Instance.Route.Socket = "127.0.0.1"
		engaged(t, target)
		_, err := target.Login(t.Context(), target.Instance, target.Server).Query(t.Context(), "select")
		rig.Must(t, err)
		fromHere.wantHeld(t, "127.0.0.1", c.Port)
	})
	for name, change := range map[string]func(*hold.Target){
		"Patroni": func(target *hold.Target) { target.Instance.Launcher = cluster.ByPatroni },
		"repmgrd": func(target *hold.Target) { target.Options.Repmgr = new(cluster.Repmgr) },
		"a unit's ExecStop": func(target *hold.Target) {
			target.Instance.Unit = "postgresql.service"
			target.Driver = stoppingUnit{}
		},
	} {
		t.Run(name+" gets through", func(t *testing.T) {
			target := holdTarget(t, c, &findings)
			change(&target)
			engaged(t, target)
			rig.Equal(t, "the hold on others", ownerGetsIn(t), true)
		})
	}

	t.Run("another process releases the record", func(t *testing.T) {
		target := holdTarget(t, c, &findings)
		var record connections.Connections
		rig.Must(t, record.Prepare(t.Context(), target))
		// This is what a killed run leaves before Linux 5.12.
		rig.Firewall(t, `nft add table inet "$1"`, record.FirewallTable)
		stored, err := json.Marshal(&record)
		rig.Must(t, err)
		var adopted connections.Connections
		rig.Must(t, json.Unmarshal(stored, &adopted))
		adopted.Release(t.Context(), target)
		rig.Equal(t, "the rules that are left", rig.Ruleset(t), "")
	})

	t.Run("a pending port is held where nobody else has it, up to the bound", func(t *testing.T) {
		theirs, err := net.Listen("tcp", "127.0.0.3:7001")
		rig.Must(t, err)
		defer func() { _ = theirs.Close() }()
		c.Set("port = 7001", "listen_addresses = '127.0.0.2, 127.0.0.3'")
		findings = nil
		target := holdTarget(t, c, &findings)
		held := engaged(t, target)
		fromHere.wantAnswer(t, "127.0.0.3", 7001)
		fromHere.wantHeld(t, "127.0.0.2", 7001)
		fromHere.wantHeld(t, "127.0.0.1", c.Port)

		rig.Equal(t, "the hold on others, once the server's own user is in", ownerGetsIn(t), false)
		rig.Await(t, "the table has gone", func() bool { return rig.Ruleset(t) == "" })
		held.Release(t.Context(), target)
		rig.Equal(t, "the findings", len(findings), 1)
		rig.Equal(t, "the note", strings.Contains(findings[0].Message, "only a part of its outage"), true)
	})
}
