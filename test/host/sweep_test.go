package host

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

// hostileStrings are tried besides the empty string. A setting that is not listed gets a path that does not exist.
var hostileStrings = map[string][]string{
	"listen_addresses":         {"192.0.2.1", "127.0.0.1,,"}, // the first is for documentation, and no host has it
	"unix_socket_directories":  {"/no/such/path", "/root", "/run/postgresql,/root", "/run/postgresql,,"},
	"unix_socket_group":        {"no-such-group", "root"},
	"primary_conninfo":         {"host=/no/such/path"},
	"primary_slot_name":        {"no_such_slot"},
	"restore_command":          {"/no/such/program %f %p", "exit 127"},
	"recovery_target":          {"immediate"},
	"recovery_target_lsn":      {"0/1", "FFFFFFFF/FFFFFFFF"},
	"recovery_target_time":     {"2000-01-01 00:00+00", "2999-01-01 00:00+00"},
	"recovery_target_timeline": {"current", "1", "2"},
	"recovery_target_xid":      {"3", "4294967295"},
}

type change struct {
	onStandby   bool
	name, value string
}

// sweepChanges has the bounds of each restart-only number, every other choice of a switch, and hostile strings.
func sweepChanges(c *rig.Cluster) (changes []change) {
	for line := range strings.Lines(c.SQL(`select name, setting, case vartype when 'bool' then 'on,off' when 'string' then ''
		when 'enum' then array_to_string(enumvals, ',') else min_val || ',' || max_val end
		from pg_settings where context = 'postmaster' order by name collate "C"`)) {
		row := strings.Split(strings.TrimSpace(line), "|")
		name, now, values := row[0], row[1], strings.Split(row[2], ",")
		if hostile, listed := hostileStrings[name]; listed {
			values = append(values, hostile...)
		} else if row[2] == "" {
			values = append(values, "/no/such/path")
		}
		for _, value := range values {
			if value != now {
				changes = append(changes, change{false, name, value}, change{true, name, value})
			}
		}
	}
	return changes
}

// sweepShare shuffles the changes by PGHUGE_SWEEP_SEED, and picks a few, or the part that PGHUGE_SWEEP names: 2/3, 1/1.
func sweepShare(t *testing.T, changes []change) []change {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("PGHUGE_SWEEP_SEED"), "1"), 10, 64)
	rig.Must(t, err)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
	if os.Getenv("PGHUGE_SWEEP") == "" {
		return changes[:16]
	}
	var part, parts int
	if _, err := fmt.Sscanf(os.Getenv("PGHUGE_SWEEP"), "%d/%d", &part, &parts); err != nil || part < 1 || part > parts {
		t.Fatal("PGHUGE_SWEEP must name a part, such as 2/3, or 1/1 for the whole sweep")
	}
	return changes[(part-1)*len(changes)/parts : part*len(changes)/parts]
}

var readyPhase = regexp.MustCompile(`(?m)^(ready|standby) *$`)

// isUp does not log in, since a change may have moved or closed the socket.
func isUp(t *testing.T, c *rig.Cluster) bool {
	return c.PID() != 0 && readyPhase.MatchString(rig.Read(t, c.DataDir+"/postmaster.pid"))
}

// startsAmiss are the settings that are refused on a standby though it would start, since it would not serve as before.
var startsAmiss = []string{
	"hot_standby", "max_active_replication_origins", "recovery_target", "recovery_target_lsn", "recovery_target_time",
}

// sweepOne applies with one change pending, says how that ended, and puts everything back.
func sweepOne(t *testing.T, primary, standby *rig.Cluster, ch change) (ending string) {
	c := primary
	if ch.onStandby {
		c = standby
	}
	config, pid := rig.Read(t, c.Config), c.PID()
	c.Set(fmt.Sprintf("%s = '%s'", ch.name, ch.value))
	r := apply(t, "--pgdata", c.DataDir)
	if !isUp(t, primary) || !isUp(t, standby) {
		t.Fatalf("%+v left a server down:\n%s", ch, r.Stdout)
	}

	switch ending = r.Outcome; {
	case ending == "refused":
		rig.Equal(t, "the postmaster", c.PID(), pid)
		if r.Has("start-would-fail") && (!ch.onStandby || !slices.Contains(startsAmiss, ch.name)) {
			ending = "refused, and fails by hand"
			if up, _ := restartByHand(t, c); up {
				t.Errorf("%+v was refused, and starts:\n%s", ch, r.Stdout)
			}
		}
	case ending == "undone" && c.PID() == pid:
		ending = "refused" // by the gate just before the stop
	case ending == "applied" && ch.onStandby:
		primary.SQL("select pg_replication_origin_advance('a', pg_current_wal_lsn()); insert into beats values (1)")
		replayed := "select replay_lsn >= '" + primary.SQL("select pg_current_wal_lsn()") + "' from pg_stat_replication"
		rig.Await(t, "the standby has replayed", func() bool { return !isUp(t, standby) || primary.SQL(replayed) == "t" })
		rig.Equal(t, fmt.Sprintf("with %+v, the standby staying up", ch), isUp(t, standby), true)
	case r.Error != nil:
		ending = r.Error.ID
	}

	rig.Write(t, c.Config, config)
	if c.PID() != pid {
		if c.PID() != 0 {
			c.Stop("fast")
		}
		rig.Sh(t, "rm -rf /var/lib/pghuge /etc/sysctl.d/*; echo 0 >/proc/sys/vm/nr_hugepages")
		// The kernel takes down an io_uring, and frees its pages, some time after the process.
		rig.Await(t, "the pool is empty", func() bool { return rig.Pool(t) == 0 })
		c.Start()
		wantReplicates(t, primary, standby)
	}
	return ending
}

func TestNoApplyLeavesAServerDownWhateverSettingIsPending(t *testing.T) {
	for _, major := range []int{12, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			primary, standby := stateful(t, major)
			// The largest values would otherwise take most of the RAM.
			rig.Policy(t, "[restart]\ntimeout = \"10s\"\n[pool]\nmax_memory_percent = 10")
			all, counts := sweepChanges(primary), map[string]int{}
			changes := sweepShare(t, all)
			for _, ch := range changes {
				ending := sweepOne(t, primary, standby, ch)
				t.Logf("%+v: %s", ch, ending)
				counts[ending]++
			}
			confirmed := counts["refused, and fails by hand"]
			t.Logf("%d of %d changes: %d refused (%d of them tried by hand), %d applied, %d last resort; all endings: %v",
				len(changes), len(all), counts["refused"]+confirmed, confirmed, counts["applied"], counts["last-resort"], counts)
			rig.Equal(t, "some being applied", counts["applied"] > 0, true)
			rig.Equal(t, "the stored state", primary.SQL(`select (select count(*) from pg_replication_slots),
				(select count(*) from pg_prepared_xacts), (select count(*) from pg_replication_origin_status)`), "2|1|3")
		})
	}
}
