package host

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/test/rig"
)

// hostileStrings are tried besides the empty string. A setting that is not listed gets a path that does not exist.
var hostileStrings = map[string][]string{
	"listen_addresses":          {"192.0.2.1", "127.0.0.1,,"}, // the first is for documentation, and no host has it
	"unix_socket_directories":   {"/no/such/path", "/root", "/run/postgresql,/root", "/run/postgresql,,"},
	"unix_socket_group":         {"no-such-group", "root"},
	"primary_conninfo":          {"host=/no/such/path"},
	"primary_slot_name":         {"no_such_slot"},
	"restore_command":           {"/no/such/program %f %p", "exit 127"},
	"synchronous_standby_names": {"nobody", "2 (*)", "*"},
	"session_preload_libraries": {"no_such_library"},
	"local_preload_libraries":   {"no_such_library"},
	"default_tablespace":        {"no_such_tablespace"},
	"recovery_target":           {"immediate"},
	"recovery_target_lsn":       {"0/1", "FFFFFFFF/FFFFFFFF"},
	"recovery_target_time":      {"2000-01-01 00:00+00", "2999-01-01 00:00+00"},
	"recovery_target_timeline":  {"current", "1", "2"},
	"recovery_target_xid":       {"3", "4294967295"},
}

type change struct {
	onStandby   bool
	name, value string
}

// sweepChanges has the bounds of each number, every other choice of a switch, and hostile strings. It covers the
// settings that only a start or a reload changes, and the defaults of a session.
func sweepChanges(c *rig.Cluster) (changes []change) {
	for line := range strings.Lines(c.SQL(`select name, setting, case vartype when 'bool' then 'on,off' when 'string' then ''
		when 'enum' then array_to_string(enumvals, ',') else min_val || ',' || max_val end
		from pg_settings where context in ('postmaster', 'sighup') or context <> 'internal' and category like 'Client Connection%'
		order by name collate "C"`)) {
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

// sweepRole is the application's, which is no superuser.
const sweepRole = "app"

// connectClients logs in as the application does, through the socket and through TCP.
func connectClients(ctx context.Context, c *rig.Cluster) (clients []*pgconn.PgConn, err error) {
	for _, host := range []string{"/run/postgresql", "127.0.0.1"} {
		conn, err := pgconn.Connect(ctx, fmt.Sprintf("host=%s port=%d user=%s dbname=postgres", host, c.Port, sweepRole))
		if err != nil {
			return clients, err
		}
		clients = append(clients, conn)
	}
	return clients, nil
}

func disconnect(clients []*pgconn.PgConn) {
	for _, client := range clients {
		_ = client.Close(context.Background())
	}
}

// served has the clients log in to both servers, commit on the primary, and read that on the standby.
func served(t *testing.T, primary, standby *rig.Cluster) error {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	writers, err := connectClients(ctx, primary)
	defer disconnect(writers)
	if err != nil {
		return err
	}
	readers, err := connectClients(ctx, standby)
	defer disconnect(readers)
	if err != nil {
		return err
	}
	for i, writer := range writers {
		mark := rand.Int32()
		if err := writer.Exec(ctx, fmt.Sprintf("insert into public.beats values (%d)", mark)).Close(); err != nil {
			return err
		}
		for followed := false; !followed; time.Sleep(5 * time.Millisecond) {
			read := readers[i].ExecParams(ctx, fmt.Sprint("select from public.beats where n = ", mark), nil, nil, nil, nil).Read()
			if read.Err != nil {
				return fmt.Errorf("on the standby: %w", read.Err)
			}
			followed = len(read.Rows) > 0
		}
	}
	// Root, as which the test runs, passes any socket's permissions.
	for _, c := range []rig.Cluster{*primary, *standby} {
		c.User = "nobody"
		if err := c.Run("psql", "-XU", sweepRole, "-d", "postgres", "-c", "select"); err != nil {
			return err
		}
	}
	return nil
}

// sweepOne applies with one change pending, says how that ended, and puts everything back.
func sweepOne(t *testing.T, primary, standby *rig.Cluster, ch change) (ending string) {
	c := primary
	if ch.onStandby {
		c = standby
	}
	config, pid := rig.Read(t, c.Config), c.PID()
	clients, err := connectClients(t.Context(), c)
	rig.Must(t, err)
	c.Set(fmt.Sprintf("%s = '%s'", ch.name, ch.value))
	r := apply(t, "--pgdata", c.DataDir)
	disconnect(clients)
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
	case ending == "applied":
		if c.PID() == pid {
			ending = "pending"
		}
		if err := served(t, primary, standby); err != nil {
			t.Errorf("%+v exited 0 as %s, and then: %v\n%s", ch, ending, err, r.Stdout)
		}
	case r.Error != nil:
		ending = r.Error.ID
	}

	rig.Write(t, c.Config, config)
	if c.PID() != pid || ending == "pending" {
		if c.PID() != 0 {
			c.Stop("fast")
		}
		rig.Sh(t, "rm -rf /var/lib/pghuge /etc/sysctl.d/*; echo 0 >/proc/sys/vm/nr_hugepages")
		rig.SetOnDemand(t, 0)
		// The kernel takes down an io_uring, and frees its pages, some time after the process.
		rig.Await(t, "the pool is empty", func() bool { return rig.Pool(t) == 0 })
		c.Start()
		wantReplicates(t, primary, standby)
	}
	return ending
}

func TestNoApplyLeavesAServerDownWhateverSettingIsPending(t *testing.T) {
	for _, major := range []int{12, 19} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			primary, standby := stateful(t, major)
			primary.SQL("create role " + sweepRole + " login; grant all on beats to " + sweepRole)
			for _, c := range []*rig.Cluster{primary, standby} {
				c.Set("listen_addresses = '127.0.0.1'")
				c.Restart()
			}
			wantReplicates(t, primary, standby)
			rig.Must(t, served(t, primary, standby))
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
			t.Logf("%d of %d changes: %d refused (%d of them tried by hand), %d pending, %d applied, %d last resort; all endings: %v",
				len(changes), len(all), counts["refused"]+confirmed, confirmed,
				counts["pending"], counts["applied"], counts["last-resort"], counts)
			rig.Equal(t, "some being applied", counts["applied"] > 0, true)
			rig.Equal(t, "the stored state", primary.SQL(`select (select count(*) from pg_replication_slots),
				(select count(*) from pg_prepared_xacts), (select count(*) from pg_replication_origin_status)`), "2|1|3")
		})
	}
}
