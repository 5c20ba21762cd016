package offer

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
)

var (
	replicationClients = []cluster.ServiceKind{cluster.StandbyService, cluster.SenderService, cluster.SubscriberService}
	logins             = []cluster.ServiceKind{cluster.LoginService, cluster.DatabaseService}
	archive            = []cluster.ServiceKind{cluster.ArchiverService, cluster.ArchivingService}
	// A primary that is without its standbys may be without commits too.
	replicationAndCommits = append([]cluster.ServiceKind{cluster.CommitService}, replicationClients...)
)

// takesAway has, for each change that --accept names, the kinds that it may cost.
var takesAway = map[string][]cluster.ServiceKind{
	"port":                            replicationAndCommits,
	"listen_addresses":                replicationAndCommits,
	"unix_socket_directories":         replicationAndCommits,
	"max_wal_senders":                 replicationAndCommits,
	"wal_level":                       replicationAndCommits,
	"ssl":                             slices.Concat(replicationAndCommits, []cluster.ServiceKind{cluster.TLSService}),
	"pg_hba.conf":                     slices.Concat(replicationAndCommits, logins),
	"pg_ident.conf":                   slices.Concat(replicationAndCommits, logins),
	"hba_file":                        slices.Concat(replicationAndCommits, logins),
	"ident_file":                      slices.Concat(replicationAndCommits, logins),
	"hot_standby":                     slices.Concat(replicationClients, logins),
	"default_transaction_read_only":   {cluster.CommitService},
	"synchronous_standby_names":       {cluster.CommitService},
	"synchronous_commit":              {cluster.CommitService},
	"archive_mode":                    archive,
	"shared_preload_libraries":        {cluster.WorkerService},
	"max_worker_processes":            {cluster.WorkerService, cluster.SubscriptionService},
	"max_logical_replication_workers": {cluster.SubscriptionService},
}

// emptiedBy has the kinds that an accepted setting costs only if it is emptied. A new value has to work.
var emptiedBy = map[string]cluster.ServiceKind{
	"primary_conninfo": cluster.ReceiverService, "archive_command": cluster.ArchivingService,
	"archive_library": cluster.ArchivingService,
}

// Expect turns what a server gives into what the next one has to, given the changes that the operator has accepted.
func Expect(
	ctx context.Context, h machine.Host, c *cluster.Cluster, services []cluster.Service, accepts func(name string) bool,
) []cluster.Service {
	changes := c.Changes.All()
	listed := func(name string) bool {
		return slices.ContainsFunc(changes, func(change cluster.Change) bool { return strings.EqualFold(change.Name, name) })
	}
	// A name in the policy's list stays there, long after its change. So it counts only where there is harm to accept.
	harms := func(name string) bool {
		return slices.ContainsFunc(changes, func(change cluster.Change) bool {
			return change.Harm != "" && (change.Unknown || strings.EqualFold(change.Name, name))
		})
	}
	waived := map[cluster.ServiceKind]bool{cluster.WorkerService: listed("shared_preload_libraries")}
	for name, kinds := range takesAway {
		for _, kind := range kinds {
			waived[kind] = waived[kind] || accepts(name) && harms(name)
		}
	}
	for name, kind := range emptiedBy {
		emptiedOnPurpose := accepts(name) && listed(name) && c.Config.Value(name, "") == ""
		waived[kind] = waived[kind] || emptiedOnPurpose
	}
	present := services
	services = moveListeners(ctx, h, c, present, accepts)
	// A harmless edit may drop a listener that no client uses. It adds nothing to what is due, as it may be taken back.
	afterEdits := moveListeners(ctx, h, c, present, func(name string) bool { return accepts(name) || listed(name) && !harms(name) })
	services = slices.DeleteFunc(services, func(s cluster.Service) bool { return isListener(s) && !covers(afterEdits, s) })
	hasAddress := slices.ContainsFunc(services, func(s cluster.Service) bool { return s.Kind == cluster.AddressService })
	waived[cluster.TLSService] = waived[cluster.TLSService] || !hasAddress
	return slices.DeleteFunc(services, func(s cluster.Service) bool { return waived[s.Kind] || s.Waived(accepts) })
}

func isListener(s cluster.Service) bool {
	return s.Kind == cluster.AddressService || s.Kind == cluster.SocketService
}

// covers reports whether one of some listeners takes the connections to another.
func covers(listeners []cluster.Service, s cluster.Service) bool {
	if address, err := netip.ParseAddrPort(s.Name); err == nil {
		if slices.Contains(listeners, cluster.Service{Kind: s.Kind, Name: wildcardOf(address).String()}) {
			return true
		}
	}
	return slices.Contains(listeners, s)
}

// moveListeners puts the next start's addresses, socket directories and port in place of the present ones.
func moveListeners(
	ctx context.Context, h machine.Host, c *cluster.Cluster, services []cluster.Service, moves func(setting string) bool,
) (moved []cluster.Service) {
	var addresses []netip.Addr
	var dirs []string
	for _, s := range services {
		switch s.Kind {
		case cluster.AddressService:
			address, _ := netip.ParseAddrPort(s.Name)
			addresses = append(addresses, address.Addr())
		case cluster.SocketService:
			dirs = append(dirs, filepath.Dir(s.Name))
		default:
			moved = append(moved, s)
		}
	}
	if len(addresses)+len(dirs) == 0 {
		return moved // the listeners could not be seen
	}
	port := c.Server.Port
	if moves("port") {
		port = int(c.Config.Int("port", int64(port)))
	}
	if moves("listen_addresses") {
		addresses = certainAddresses(nextListeners(ctx, h, c), addresses)
	}
	if line, set := c.Config.Lookup("unix_socket_directories"); moves("unix_socket_directories") {
		dirs = nil // the default depends on the build
		if set {
			dirs = pgconf.SplitList(line.Value)
		}
	}
	for _, address := range addresses {
		moved = append(moved, cluster.Service{Kind: cluster.AddressService, Name: netip.AddrPortFrom(address, uint16(port)).String()})
	}
	for _, dir := range dirs {
		moved = append(moved, cluster.Service{Kind: cluster.SocketService, Name: filepath.Join(dir, fmt.Sprint(".s.PGSQL.", port))})
	}
	return moved
}

// certainAddresses is those that the next start will listen on for sure. Whether "*" and "localhost" bring an IPv6
// address depends on the host, so that one counts only if the server has it now.
func certainAddresses(entries []listenEntry, present []netip.Addr) (addresses []netip.Addr) {
	for _, e := range entries {
		for _, address := range e.bindable {
			byGuess := address.Is6() && (e.name == "*" || e.name == "localhost")
			// Of a wildcard and an address that it covers, the server gets only the first.
			overlaps := slices.ContainsFunc(addresses, func(a netip.Addr) bool {
				return hasAddress([]netip.Addr{a}, address) || hasAddress([]netip.Addr{address}, a)
			})
			if !overlaps && (!byGuess || slices.Contains(present, address)) {
				addresses = append(addresses, address.WithZone(""))
			}
		}
	}
	return addresses
}

// ofRole are the kinds that go with being a primary, or a standby.
var ofRole = slices.Concat(replicationAndCommits, archive, []cluster.ServiceKind{
	cluster.RoleService, cluster.SubscriptionService, cluster.ReceiverService, cluster.SlotService, cluster.WorkerService,
})

// InAnyRole leaves out what a server gives up with its role.
func InAnyRole(services []cluster.Service) []cluster.Service {
	return slices.DeleteFunc(slices.Clone(services), func(s cluster.Service) bool { return slices.Contains(ofRole, s.Kind) })
}

// dueOf lists what a ready server has to be seen giving, by a note that may be from long ago.
func dueOf(c *cluster.Cluster, noted cluster.Noted, accepts func(name string) bool) (due []cluster.Service) {
	if noted.SystemID != c.Replication.SystemID {
		return nil // this is another cluster, in the same place
	}
	met := map[cluster.Service]bool{}
	for _, s := range noted.Due(c.Server) {
		if !s.Waived(accepts) && !met[s] {
			due = append(due, s)
		}
		met[s] = true
	}
	roleIsManaged := c.Patroni != nil || c.Failover != nil || c.SupervisorPromotes
	if roleIsManaged && c.Replication.Standby != noted.Standby {
		return InAnyRole(due)
	}
	return due
}
