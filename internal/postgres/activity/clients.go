package activity

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/proc"
)

// ClientsQuery lists every session. Of a role that ours may not look at, it shows little more than the name.
const ClientsQuery = `
select 'client', pid, application_name, backend_type, host(client_addr), state, backend_xid is not null,
       (1000 * extract(epoch from clock_timestamp() - backend_start))::int8,
       (1000 * extract(epoch from clock_timestamp() - state_change))::int8,
       (1000 * extract(epoch from clock_timestamp() - xact_start))::int8, extract(epoch from xact_start),
       current_setting('update_process_title'), greatest(client_port, 0)
  from pg_stat_activity
 where pid <> pg_backend_pid() and usesysid is not null and coalesce(backend_type, 'client backend') = 'client backend'`

// Client is a session of an application's. What a login does not show of it is zero.
type Client struct {
	cluster.Client
	PID int
	// Port is that of its end of a TCP connection, or 0.
	Port int
	// Listed says that the server has named it. Otherwise only its process was seen.
	Listed bool
	// Pooled marks a server connection of one of this host's PgBouncers.
	Pooled bool
	// Titled says that its process's title follows what it does.
	Titled bool
	// Connected is its age, and Unchanged for how long it has been in its present state.
	Connected, Unchanged time.Duration
	// Transaction tells its open transaction from its others, and InTransaction is the age of that.
	Transaction   string
	InTransaction time.Duration

	hasWritten bool
}

// IsTool reports whether it has the name of a program whose work goes on between its transactions.
func (c Client) IsTool() bool {
	tool := cmp.Or(dumpTools[c.Application], backupTools[c.Application])
	return tool != cluster.Work{} || slices.Contains(maintenanceTools, c.Application)
}

// BecomesLongWork reports whether its transaction counts, or will within some time, as a long write.
func (c Client) BecomesLongWork(within time.Duration) bool {
	return c.hasWritten && c.InTransaction+within >= longWork
}

// Census lists the clients of one server, once or several times.
type Census struct {
	Host       machine.Host
	Postmaster int
	// PgBouncers are the pids of this host's.
	PgBouncers []int

	// pooled has an answer for each process whose peer has been looked for. managers are the sessions of pghuge,
	// Patroni and repmgr.
	pooled, managers map[int]bool
}

// IsIndirect reports whether an earlier list has shown a process to be a PgBouncer's or a manager's.
func (c *Census) IsIndirect(pid int) bool { return c.pooled[pid] || c.managers[pid] }

// Take logs in, and lists the clients.
func (c *Census) Take(ctx context.Context, login sql.Login) []Client {
	rows, err := login.Query(ctx, ClientsQuery)
	return c.Read(sql.Result{Rows: rows, Err: err})
}

// Read lists the clients in an answer to ClientsQuery. Without an answer it goes by the server's processes.
func (c *Census) Read(answer sql.Result) (clients []Client) {
	if c.pooled == nil {
		c.pooled = map[int]bool{}
		c.managers = map[int]bool{}
	}
	if answer.Err != nil {
		for _, child := range postmaster.Children(c.Host, c.Postmaster) {
			if child.IsSession() {
				clients = append(clients, c.byProcess(child))
			}
		}
	}
	for _, row := range answer.Rows.Of("client") {
		client, isSession := c.byRow(row)
		switch {
		case slices.Contains(managerNames, client.Application):
			c.managers[client.PID] = true
		case isSession:
			clients = append(clients, client)
		}
	}
	c.markPooled(clients)
	return clients
}

// byProcess is what a session's process shows of it.
func (c *Census) byProcess(child postmaster.Child) Client {
	host, port := child.Peer()
	return Client{
		Client: cluster.Client{Address: host}, PID: child.PID, Port: port, Titled: child.Command() != "",
		Connected: proc.Of(c.Host.Root, child.PID).Age(),
	}
}

func (c *Census) byRow(row []string) (client Client, isSession bool) {
	milliseconds := func(text string) time.Duration { return time.Duration(parse.Int(text)) * time.Millisecond }
	client = Client{
		Client: cluster.Client{Application: row[1], Address: cmp.Or(row[3], cluster.UnixSocket)},
		PID:    int(parse.Int(row[0])), Listed: true, hasWritten: row[5] == "t",
		Connected: milliseconds(row[6]), Unchanged: milliseconds(row[7]), InTransaction: milliseconds(row[8]),
		Transaction: row[9], Titled: row[10] == "on", Port: int(parse.Int(row[11])),
	}
	if isHidden := row[2] == ""; !isHidden {
		return client, true
	}
	child := postmaster.Child{PID: client.PID, Title: proc.Of(c.Host.Root, client.PID).Title()}
	seen := c.byProcess(child)
	client.Address = seen.Address
	client.Port = seen.Port
	client.Connected = seen.Connected
	return client, child.IsSession()
}

// markPooled finds the sessions whose other end is a socket of a PgBouncer.
func (c *Census) markPooled(clients []Client) {
	if len(c.PgBouncers) == 0 {
		return
	}
	networks := proc.Networks()
	var unknown []int
	for _, client := range clients {
		if _, known := c.pooled[client.PID]; !known && mayBeThisHost(client.Address, networks) {
			unknown = append(unknown, client.PID)
		}
	}
	if len(unknown) > 0 {
		c.findPeers(unknown)
	}
	for i := range clients {
		clients[i].Pooled = c.pooled[clients[i].PID]
	}
}

func (c *Census) findPeers(backends []int) {
	ofPgBouncer := map[proc.Socket]bool{}
	for _, pid := range c.PgBouncers {
		sockets, _ := proc.Of(c.Host.Root, pid).Sockets() // it may have ended
		for _, socket := range sockets {
			ofPgBouncer[socket] = true
		}
	}
	all := proc.ReadSockets(c.Host.Root)
	for _, pid := range backends {
		sockets, _ := proc.Of(c.Host.Root, pid).Sockets()
		c.pooled[pid] = slices.ContainsFunc(sockets, func(socket proc.Socket) bool { return ofPgBouncer[all.Peer(socket)] })
	}
}

func mayBeThisHost(host string, networks []netip.Prefix) bool {
	address, err := netip.ParseAddr(host)
	if err != nil { // a Unix socket, or a name from log_hostname
		return true
	}
	address = address.Unmap().WithZone("")
	return address.IsLoopback() || slices.ContainsFunc(networks, func(own netip.Prefix) bool { return own.Addr() == address })
}

// Direct leaves out the clients that are a PgBouncer's.
func Direct(clients []Client) []Client {
	return slices.DeleteFunc(slices.Clone(clients), func(c Client) bool { return c.Pooled })
}
