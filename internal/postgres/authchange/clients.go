package authchange

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/hba"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

// client is a connection to the running server.
type client struct {
	hba.Client
	// pid is that of the server's process for it.
	pid int
	// own marks pghuge's login, and obscure a connection of which only the pid is known.
	own, obscure bool
	// certified says whether it has shown a certificate, and subject is that certificate's.
	certified hba.Match
	subject   string
	usesGSS   hba.Match
	// systemUser gives the account at the other end of a Unix socket, or "". present is false once the client has left.
	systemUser func() (name string, present bool)
}

func (c client) String() string {
	way := "over the Unix socket"
	if c.Address.IsValid() {
		way = "from " + c.Address.String()
	}
	switch {
	case c.obscure:
		return fmt.Sprint("the client of process ", c.pid)
	case c.own:
		return fmt.Sprintf("pghuge's own login (%q %s)", c.User, way)
	case c.Physical:
		return fmt.Sprintf("the replication connection of %q %s", c.User, way)
	}
	return fmt.Sprintf("%q in the database %q %s", c.User, c.Database, way)
}

// connected lists the server's clients. Those that SQL does not show are taken from the titles of its processes.
func connected(ctx context.Context, h machine.Host, c *cluster.Cluster, server answers) (clients []client) {
	if !server.seesAll {
		for _, child := range postmaster.Settled(h, postmaster.Children(h, c.Server.PID)) {
			shown := slices.ContainsFunc(server.clients, func(known client) bool { return known.pid == child.PID })
			isSender := child.HasPeer() && child.Is("walsender")
			if !shown && (child.IsSession() || isSender) {
				clients = append(clients, fromTitle(child, c.Config.Value("cluster_name", "")))
			}
		}
	}
	clients = append(clients, server.clients...)

	accounts := peers{host: h, clients: clients}
	for i, client := range clients {
		clients[i].Roles = server.roles[client.User].memberOf
		clients[i].systemUser = func() (string, bool) {
			if client.own {
				return c.Owner.Name, true
			}
			return accounts.of(ctx, client.pid)
		}
	}
	return clients
}

// A title is such as "postgres: alice shop 10.0.0.5(51234) idle". A physical WAL sender has no database.
var titleFields = regexp.MustCompile(`^(walsender )?(\S+) (?:(\S+) )?(?:\[local\]|(\S+)\(\d+\))(?: |$)`)

func fromTitle(child postmaster.Child, clusterName string) client {
	title := strings.TrimPrefix(strings.TrimPrefix(child.Title, "postgres: "), clusterName+": ")
	fields := titleFields.FindStringSubmatch(title)
	if fields == nil {
		return client{pid: child.PID, obscure: true}
	}
	isSender := fields[1] != ""
	database := fields[3]
	address, err := netip.ParseAddr(fields[4])
	hasHostName := fields[4] != "" && err != nil
	physical := isSender && database == "" && !child.IsLogicalSender()
	return client{
		Client: hba.Client{User: fields[2], Database: database, Physical: physical, Address: address.WithZone("")},
		pid:    child.PID, obscure: hasHostName || database == "" && !physical,
	}
}

// peers finds the accounts of the clients on Unix sockets. That reads every process's descriptors, so it waits to be asked.
type peers struct {
	host    machine.Host
	clients []client
	// ends has each client's own end of its connection, by the pid of the server's process.
	ends    map[int]proc.Socket
	holders map[proc.Socket]proc.Process
}

func (p *peers) of(ctx context.Context, pid int) (name string, present bool) {
	if p.ends == nil {
		p.read()
	}
	holder, found := p.holders[p.ends[pid]]
	if !found {
		return "", p.end(pid) != 0
	}
	ids, runs := holder.Status().User()
	if !runs || holder.PID() == os.Getpid() { // another of our own questions
		return "", false
	}
	user, _ := p.host.LookupUser(ctx, strconv.Itoa(ids.UID))
	return user.Name, true
}

func (p *peers) read() {
	p.ends = map[int]proc.Socket{}
	wanted := map[proc.Socket]bool{}
	for _, c := range p.clients {
		if !c.Address.IsValid() {
			p.ends[c.pid] = p.end(c.pid)
			wanted[p.ends[c.pid]] = true
		}
	}
	p.holders = proc.Holders(p.host.Root, wanted)
}

// end is 0 once the client has hung up. A server's process gets its client's socket before it opens any of its own.
func (p *peers) end(pid int) proc.Socket {
	sockets, _ := proc.Of(p.host.Root, pid).Sockets()
	slices.Sort(sockets)
	for _, socket := range sockets {
		if peer := proc.UnixPeer(socket); peer != 0 {
			return peer
		}
	}
	return 0
}
