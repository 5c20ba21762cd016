package host

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestTheStartOfVersion19IsJudgedByItsOwnRules(t *testing.T) {
	primary, standby := stateful(t, 19)
	tryHazards(t, standby,
		hazard{name: "no signal file", do: "rm standby.signal", undo: "touch standby.signal", mention: "as a primary"},
		hazard{name: "a timeline that forked earlier", mention: "leads to timeline 2", fatal: "requested timeline 2",
			do: `printf '1\t0/100\tpromoted\n' >pg_wal/00000002.history`, undo: "rm pg_wal/00000002.history"},
		hazard{name: "below the primary's default", setting: "max_locks_per_transaction = 127",
			mention: "below its primary's 128", fatal: "max_locks_per_transaction = 127"},
	)
	tryHazards(t, primary,
		hazard{name: "slots", setting: "max_replication_slots = 1", mention: "2 replication slot", fatal: "too many replication slots"},
		hazard{name: "origins", setting: "max_active_replication_origins = 2", mention: "3 replication origin"},
		hazard{name: "a missing directory", do: "mv pg_notify kept", undo: "mv kept pg_notify", mention: "pg_notify"},
	)

	t.Log("a logical slot needs only wal_level = replica")
	primary.Set("wal_level = replica")
	wantStartable(t, primary).WantHas("untested-version", false)
	primary.Restart()
	rig.Equal(t, "effective_wal_level", primary.SQL("show effective_wal_level"), "logical")

	t.Log("with ssl_sni the certificates are those of pg_hosts.conf")
	asOwner(t, primary, `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -nodes -keyout a.key -out a.crt
		echo 'a.example, b.example "a.crt" a.key # both' >pg_hosts.conf`)
	primary.Set("ssl = on", "ssl_sni = on")
	tryHazards(t, primary,
		hazard{name: "a short line", do: "echo 'c a.crt' >>pg_hosts.conf", undo: "sed -i 2d pg_hosts.conf",
			mention: "pg_hosts.conf", fatal: "missing entry"},
		hazard{name: "an open key", do: "chmod 644 a.key", undo: "chmod 600 a.key", mention: "0644"},
	)
}

// laterVersion makes a running server of 19 pass for one of 20, which does not log the size of its segment.
// It returns the directory of its programs, and a function that replaces one of them with a script.
func laterVersion(t *testing.T, c *rig.Cluster) (bin string, standIn func(program, script string)) {
	bin = "/var/lib/postgresql/20"
	rig.Sh(t, `mkdir -p "$1"; ln -sf "$2"/* "$1"; echo 20 >"$3/PG_VERSION"`, bin, c.BinDir, c.DataDir)
	standIn = func(program, script string) {
		rig.Sh(t, `rm "$1"; printf '#!/bin/sh\nreal=%s\n%s\n' "$2" "$3" >"$1"; chmod 755 "$1"`,
			bin+"/"+program, c.BinDir+"/"+program, script)
	}
	standIn("postgres", asVersion20)
	return bin, standIn
}

const asVersion20 = `case $PGDATA in *scratch*) echo 19 >"$PGDATA/PG_VERSION" ;; esac
	exec "$real" "$@" -c log_min_messages=warning`

func TestALaterVersionIsAskedInTheDocumentedWay(t *testing.T) {
	rig.Real(t)
	c := rig.NewClusterOf(t, 19).Start()
	pages := c.SQL("show shared_memory_size_in_huge_pages")
	bin, _ := laterVersion(t, c)
	sized := plan(t, "--pgdata", c.DataDir, "--bindir", bin).Want(0, "planned").
		WantFinding("warning", "untested-version", "PostgreSQL 20").Cluster(c.DataDir)
	rig.Equal(t, "the size", fmt.Sprint(sized.Sizing, " ", sized.PagesNeeded), "exact "+pages)
}

func TestWhatCannotBeReadOfALaterVersionKeepsItsRestartPending(t *testing.T) {
	_, standby := stateful(t, 19)
	bin, standIn := laterVersion(t, standby)
	planned := func(more ...string) rig.Report {
		return plan(t, append([]string{"--pgdata", standby.DataDir, "--bindir", bin}, more...)...)
	}
	wantRestart := func(r rig.Report, want bool) {
		t.Helper()
		if got := strings.Contains(r.Stdout, `"kind": "restart"`); got != want {
			t.Fatalf("a restart being planned is %v, want %v:\n%s", got, want, r.Stdout)
		}
	}
	wantPending := func(mention string) {
		t.Helper()
		wantRestart(planned().WantFinding("warning", "restart-owed", "cannot tell", mention), false)
	}

	t.Log("its own programs answer for its pg_control and its defaults")
	wantRestart(planned().Want(0, "planned"), true)
	asOwner(t, standby, "mv standby.signal kept")
	planned().WantFinding("blocker", "start-would-fail", "as a primary")
	asOwner(t, standby, "mv kept standby.signal")
	standIn("postgres", `[ "$2" != max_replication_slots ] || exec echo 0`+"\n"+asVersion20)
	planned().WantFinding("blocker", "start-would-fail", "max_replication_slots = 0 (the default)")

	t.Log("a default that it does not give")
	standIn("postgres", `[ "$2" != max_wal_senders ] || exit 1`+"\n"+asVersion20)
	wantPending("max_wal_senders")
	standIn("postgres", asVersion20)

	t.Log("a slot of another layout")
	const state = "pg_replslot/cascade/state"
	asOwner(t, standby, "cp "+state+" kept; printf x | dd of="+state+" bs=1 seek=8 conv=notrunc")
	wantPending(`"cascade"`)
	asOwner(t, standby, "mv kept "+state)

	t.Log("a pg_control that is described in other words")
	standIn("pg_controldata", `"$real" "$@" | sed 's/in archive recovery/following/'`)
	wantPending("Database cluster state")
	wantRestart(planned("--when-busy", "proceed"), true)
}
