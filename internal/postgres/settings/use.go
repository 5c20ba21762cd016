package settings

import (
	"fmt"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// use is who relies on the server.
type use struct {
	sessions, prepared, subscriptions, slots, logicalSlots int
	// senders has the application_name of each standby and subscriber that is connected, and away counts the idle slots.
	senders []string
	away    int
	// elsewhere describes the standbys whose settings cannot be seen from this host.
	elsewhere []string
}

const useQuery = `
select 'use', count(*)::text, (select count(*) from pg_prepared_xacts)::text, (select count(*) from pg_subscription where subenabled)::text
  from pg_stat_get_activity(null)
 where datid is not null and usesysid is not null and coalesce(backend_type, 'client backend') = 'client backend'
   and application_name <> 'pghuge'
union all select 'follower', r.application_name, (a.datid is null)::text, host(r.client_addr)
  from pg_stat_replication r join pg_stat_get_activity(null) a using (pid) where coalesce(r.state, '') not in ('backup', 'startup')
union all select 'slot', slot_name, slot_type, active::text from pg_replication_slots where not temporary`

// standby is one that streams, or that has a slot and is away.
type standby struct {
	name, what string
	// mayBeLocal is set if it streams, and not from another host's address.
	mayBeLocal bool
}

func (s *comparison) readUse(answer sql.Result, neighbours []*cluster.Cluster) (u use) {
	var standbys []standby
	if answer.Err != nil {
		u, standbys = s.guessUse()
	}
	for _, row := range answer.Rows.Of("use") {
		u.sessions = int(parse.Int(row[0]))
		u.prepared = int(parse.Int(row[1]))
		u.subscriptions = int(parse.Int(row[2]))
	}
	for _, row := range answer.Rows.Of("follower") {
		u.senders = append(u.senders, row[0])
		if row[1] == "true" {
			standbys = append(standbys, standby{row[0], strings.TrimSuffix(row[0]+" at "+row[2], " at "), isOwnAddress(row[2])})
		}
	}
	for _, row := range answer.Rows.Of("slot") {
		idle := row[2] != "true"
		u.slots++
		if idle {
			u.away++
		}
		if row[1] == "logical" {
			u.logicalSlots++
		} else if idle && s.Patroni == nil { // Patroni starts a member that is away with the cluster's limits
			standbys = append(standbys, standby{what: "whoever has the slot " + row[0]})
		}
	}
	u.elsewhere = s.elsewhere(standbys, neighbours)
	return u
}

// guessUse goes by the titles of the processes, and the slots' directories. What they do not show may be anything.
func (s *comparison) guessUse() (u use, standbys []standby) {
	u = use{prepared: math.MaxInt32, subscriptions: math.MaxInt32}
	for _, child := range postmaster.Settled(s.host, postmaster.Children(s.host, s.Server.PID)) {
		switch {
		case child.IsSession():
			u.sessions++
		case child.IsLogicalSender():
			u.senders = append(u.senders, "")
		case child.Is("walsender") && strings.Contains(child.Title, " streaming "):
			u.senders = append(u.senders, "")
			standbys = append(standbys, standby{what: fmt.Sprint("the client of WAL sender ", child.PID), mayBeLocal: true})
		}
	}
	u.slots = len(s.host.Files(s.Instance).List(filepath.Join(s.DataDir, "pg_replslot")))
	u.logicalSlots = u.slots
	if u.away = max(u.slots-len(u.senders), 0); u.away > 0 && s.Patroni == nil {
		standbys = append(standbys, standby{what: "whoever has its idle replication slots"})
	}
	return u, standbys
}

// elsewhere leaves out the standbys on this host, whose limits the gate compares, and Patroni's members that have restarted.
func (s *comparison) elsewhere(standbys []standby, neighbours []*cluster.Cluster) (described []string) {
	if s.Replication.Standby { // the limits of a standby's followers come from its primary
		return nil
	}
	local := 0
	for _, other := range neighbours {
		if other.Replication.Receives && other.Replication.SystemID == s.Replication.SystemID {
			local++
		}
	}
	streaming := 0
	for _, one := range standbys {
		if one.mayBeLocal {
			streaming++
		}
	}
	for _, one := range standbys {
		isLocal := one.mayBeLocal && streaming <= local
		isSettled := s.Patroni != nil && slices.Contains(s.Patroni.Status.Settled, one.name)
		if !isLocal && !isSettled {
			described = append(described, one.what)
		}
	}
	return described
}

// isOwnAddress reports whether a client's address is one of this host's. It is "" for a Unix socket.
func isOwnAddress(address string) bool {
	ip := net.ParseIP(address)
	if ip == nil || ip.IsLoopback() {
		return true
	}
	own, _ := net.InterfaceAddrs() // without them the standby counts as elsewhere, which is the safe side
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}
