// Package firewall keeps an nftables table that drops the first packet of new TCP connections to some listeners.
// Their clients send it again later, and so wait where they would have been refused.
package firewall

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Table is one in the kernel. It drops packets only while it has a lease, which the kernel ends by itself.
// From Linux 5.12 it belongs to our socket: it goes with our process, and `nft flush ruleset` leaves it alone.
type Table struct {
	conn   *nftables.Conn
	socket *netlink.Conn
	table  *nftables.Table
	// leased has the ports, each with a timeout.
	leased *nftables.Set
	ports  []uint16
	// output sees what this host's own programs send. Only there does a packet show whose it is.
	output *nftables.Chain
	// held has the rules that drop.
	held *nftables.Chain
}

// answerTime bounds an exchange with the kernel. The library expects an answer to each request of a batch, and a batch
// that fails as a whole gets only one.
const answerTime = 2 * time.Second

// open reaches the network namespace of a process, or ours if that has ended. It changes nothing.
func open(root safefile.Root, pid int, name string) (*Table, error) {
	t := &Table{table: &nftables.Table{Name: name, Family: nftables.TableFamilyINet}}
	options := []nftables.ConnOption{nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
		t.socket = socket
		return nil
	})}
	process := proc.Of(root, pid)
	if network := process.Namespace("net"); network != "" && network != proc.Self(root).Namespace("net") {
		namespace, err := process.OpenNamespace("net")
		if err != nil {
			return nil, err
		}
		defer func() { _ = namespace.Close() }()
		options = append(options, nftables.WithNetNSFd(int(namespace.Fd())))
	}
	var err error
	t.conn, err = nftables.New(options...)
	return t, explain(err)
}

// Create makes a table without a lease, in the network namespace of a process. pghuge's own connections get through it.
func Create(root safefile.Root, pid int, name string, listeners []netip.AddrPort) (*Table, error) {
	t, err := open(root, pid, name)
	if err != nil {
		return nil, err
	}
	if err := t.createOwned(); err != nil {
		t.conn.AddTable(t.table) // the kernel does not know the flag, or else the error will come again
	}
	if err := t.fill(listeners); err != nil {
		_ = t.Delete() // there may be none
		return nil, explain(err)
	}
	return t, nil
}

// createOwned sends its own batch, since the library leaves out a table's flags.
func (t *Table) createOwned() error {
	const owner = 2 // NFT_TABLE_F_OWNER
	attributes, err := netlink.MarshalAttributes([]netlink.Attribute{
		{Type: unix.NFTA_TABLE_NAME, Data: []byte(t.table.Name + "\x00")},
		{Type: unix.NFTA_TABLE_FLAGS, Data: binaryutil.BigEndian.PutUint32(owner)},
	})
	if err != nil {
		return err
	}
	// Each message begins with a struct nfgenmsg: a family, a version and a subsystem.
	ofBatch := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}
	ofTable := []byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}
	newTable := netlink.Header{
		Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_NEWTABLE, Flags: netlink.Request | netlink.Acknowledge | netlink.Create,
	}
	_, err = t.socket.SendMessages([]netlink.Message{
		{Header: netlink.Header{Type: unix.NFNL_MSG_BATCH_BEGIN, Flags: netlink.Request}, Data: ofBatch},
		{Header: newTable, Data: append(ofTable, attributes...)},
		{Header: netlink.Header{Type: unix.NFNL_MSG_BATCH_END, Flags: netlink.Request}, Data: ofBatch},
	})
	if err != nil {
		return err
	}
	return t.inTime(func() error {
		_, err := t.socket.Receive()
		return err
	})
}

func (t *Table) fill(listeners []netip.AddrPort) error {
	t.leased = &nftables.Set{Table: t.table, Name: "leased", KeyType: nftables.TypeInetService, HasTimeout: true}
	if err := t.conn.AddSet(t.leased, nil); err != nil {
		return err
	}
	held := t.conn.AddChain(&nftables.Chain{Table: t.table, Name: "held"})
	t.held = held
	for _, listener := range listeners {
		t.conn.AddRule(t.rule(held, toListener(listener), match{&expr.Counter{}}, verdict(expr.VerdictDrop)))
		if !slices.Contains(t.ports, listener.Port()) {
			t.ports = append(t.ports, listener.Port())
		}
	}
	input := t.addHook("input", nftables.ChainHookInput)
	t.conn.AddRule(t.rule(input, fromElsewhere(), opensConnection(), toPortIn(t.leased), jumpTo(held)))
	t.output = t.addHook("output", nftables.ChainHookOutput)
	t.conn.AddRule(t.rule(t.output, withPriority(safefile.DialPriority), verdict(expr.VerdictAccept)))
	t.conn.AddRule(t.rule(t.output, toThisHost(), opensConnection(), toPortIn(t.leased), jumpTo(held)))
	return t.inTime(t.conn.Flush)
}

// addHook comes after address translation and before the usual filters, whose rate limits would count each repeated packet.
// What it accepts still has to pass those.
func (t *Table) addHook(name string, hook *nftables.ChainHook) *nftables.Chain {
	return t.conn.AddChain(&nftables.Chain{
		Table: t.table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityRef(-10),
	})
}

func (t *Table) rule(chain *nftables.Chain, matches ...match) *nftables.Rule {
	return &nftables.Rule{Table: t.table, Chain: chain, Exprs: slices.Concat(matches...)}
}

func (t *Table) inTime(exchange func() error) error {
	if err := t.socket.SetReadDeadline(time.Now().Add(answerTime)); err != nil {
		return err
	}
	return exchange()
}

// Admit lets a local user's connections through.
func (t *Table) Admit(uid int) error {
	t.conn.InsertRule(t.rule(t.output, ofUser(uid), verdict(expr.VerdictAccept)))
	return t.inTime(t.conn.Flush)
}

// Lease has the table drop packets for that long from now. The old lease and the new one leave no gap.
func (t *Table) Lease(duration time.Duration) error {
	var elements []nftables.SetElement
	for _, port := range t.ports {
		// The unit is a millisecond, and 0 would be for ever.
		elements = append(elements, nftables.SetElement{Key: portBytes(port), Timeout: max(duration, time.Second/100)})
	}
	t.conn.FlushSet(t.leased)
	if err := t.conn.SetAddElements(t.leased, elements); err != nil {
		return err
	}
	return t.inTime(t.conn.Flush)
}

// Dropped counts the packets that it has dropped.
func (t *Table) Dropped() (packets int, err error) {
	var rules []*nftables.Rule
	err = t.inTime(func() (err error) {
		rules, err = t.conn.GetRules(t.table, t.held)
		return err
	})
	for _, rule := range rules {
		for _, step := range rule.Exprs {
			if counter, counts := step.(*expr.Counter); counts {
				packets += int(counter.Packets)
			}
		}
	}
	return packets, err
}

// Delete removes the table, if it is still there. Closing the socket waits for the kernel's RCU, so nobody waits for that.
func (t *Table) Delete() error {
	t.conn.DelTable(t.table)
	err := t.inTime(t.conn.Flush)
	go func() { _ = t.conn.CloseLasting() }()
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// Remove deletes a table that another process has made. One that still belongs to that process goes when it does.
func Remove(root safefile.Root, pid int, name string) error {
	t, err := open(root, pid, name)
	if err != nil {
		return err
	}
	return t.Delete()
}
