package agent_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/test/sim"
)

var bufferSizes = []int{8, 16, 24, 32, 48}

func randomHost(d dice) sim.Spec {
	host := sim.Spec{Systemd: d.chance(70), BootService: d.chance(15), RAM: 512, Used: 32}
	buffers := 0
	for range pick(d, 1, 2, 2, 3, 3) {
		c := sim.ClusterSpec{
			Launcher: pick(d, sim.Launchers(host.Systemd)...),
			Settings: sim.Settings{SharedBuffers: pick(d, bufferSizes...), HugePages: pick(d, "", "", "try", "off")},
			Stopped:  d.chance(10), Manual: d.chance(20), Leader: d.chance(50), NoLogin: d.chance(20),
		}
		host.Clusters, buffers = append(host.Clusters, c), buffers+c.SharedBuffers
	}
	// Patroni's members have their peers on other hosts.
	if primary := d.IntN(len(host.Clusters)); host.Clusters[primary].Launcher != sim.Patroni {
		for i, c := range host.Clusters {
			if i != primary && c.Launcher != sim.Patroni && d.chance(60) {
				host.Clusters[i].StandbyOf = primary + 1
			}
		}
	}
	if d.chance(40) {
		host.Pool = pick(d, 4, 10, 16)
		host.Others = pick(d, 0, 4, host.Pool)
	}
	if d.chance(35) {
		// The pool fits in place of the servers' small pages, and hardly beside them.
		host.RAM = host.Used + 2*host.Pool + buffers + pick(d, 24, 32, 48)
	}
	return host
}

// policy is the operator's policy file.
type policy struct {
	Never, Degrade   bool
	Leader, WhenBusy string
	OnDemand         string
	// Skip is the number of a cluster, from 1.
	Skip int
}

func randomPolicy(d dice, clusters int) policy {
	p := policy{Never: d.chance(12), Degrade: d.chance(60), Leader: pick(d, "wait", "wait", "restart", "switchover")}
	if d.chance(10) {
		p.WhenBusy = "proceed"
	}
	if d.chance(20) {
		p.Skip = 1 + d.IntN(clusters)
	}
	p.OnDemand = pick(d, "0", "0", "8MB", "auto")
	return p
}

func (m *model) setPolicy(p policy) {
	m.policy = p
	content := fmt.Sprintf("discovery.owners = [%q]\npatroni.leader = %q\n", m.host.Owner, p.Leader) +
		"restart.timeout = \"1s\"\npool.min_free_memory = \"8MB\"\n"
	if p.Never {
		content += "restart.mode = \"never\"\n"
	}
	if p.WhenBusy != "" {
		content += fmt.Sprintf("restart.when_busy = %q\n", p.WhenBusy)
	}
	if p.OnDemand != "" {
		content += fmt.Sprintf("pool.on_demand = %q\n", p.OnDemand)
	}
	if p.Degrade {
		content += "pool.on_shortfall = \"degrade\"\n"
	}
	if p.Skip != 0 {
		content += fmt.Sprintf("[[cluster]]\nname = %q\nskip = true\n", m.host.Clusters[p.Skip-1].Name)
	}
	m.host.SetPolicy(content)
}

// faults has each fault with about the number of chances that it gets in a run.
var faults = []struct {
	sim.Fault
	chances int
}{
	{sim.Fault{Kind: sim.Crash}, 24},
	{sim.Fault{Kind: sim.Crash, Only: sim.Control}, 4},
	{sim.Fault{Kind: sim.Crash, Only: sim.Control, WatchdogToo: true}, 4},
	{sim.Fault{Kind: sim.Failure, Only: sim.Write}, 12},
	{sim.Fault{Kind: sim.Failure, Only: sim.Resize}, 2},
	{sim.Fault{Kind: sim.Failure, Only: sim.Control}, 3},
	{sim.Fault{Kind: sim.DiskFull}, 12},
	{sim.Fault{Kind: sim.StartFails}, 2},
	{sim.Fault{Kind: sim.StopHangs}, 2},
	{sim.Fault{Kind: sim.NoStreaming}, 1},
	{sim.Fault{Kind: sim.NoStreaming}, 1}, // twice, as it needs a standby
	{sim.Fault{Kind: sim.WorkBegins}, 2},
	{sim.Fault{Kind: sim.BriefWork}, 1},
	{sim.Fault{Kind: sim.DefectAppears}, 2},
}

func faultName(f sim.Fault) string {
	if f.WatchdogToo {
		return "fault: crash of the watchdog too"
	}
	return strings.TrimSpace(fmt.Sprint("fault: ", f.Kind, " ", f.Only))
}

func randomFault(d dice, percent int) sim.Fault {
	if !d.chance(percent) {
		return sim.Fault{}
	}
	f := pick(d, faults...)
	f.Skip = d.IntN(f.chances)
	return f.Fault
}

// moves has what can happen to a host. Each is given a random cluster, and its weight is its share in a history.
var moves = []struct {
	name   string
	weight int
	play   func(m *model, d dice, c *sim.Cluster)
}{
	{"apply", 24, (*model).apply},
	{"rollback", 25, (*model).rollback},
	{"pghuge restart", 14, (*model).pghugeRestart},
	{"rescue", 7, (*model).rescue},
	{"schedule and cancel", 6, (*model).scheduleAndCancel},
	{"boot", 5, func(m *model, d dice, _ *sim.Cluster) { m.command(d, randomFault(d, 30), "boot") }},
	{"edit shared_buffers", 11, func(m *model, d dice, c *sim.Cluster) {
		m.edit(c, "shared_buffers", fmt.Sprint(pick(d, bufferSizes...), "MB"))
	}},
	{"grow and restart", 5, func(m *model, d dice, c *sim.Cluster) {
		if i := slices.IndexFunc(m.host.Clusters, (*sim.Cluster).Hooked); i >= 0 {
			c = m.host.Clusters[i] // this is what the start hook is for
		}
		m.edit(c, "shared_buffers", fmt.Sprint(slices.Max(bufferSizes), "MB"))
		if d.chance(60) {
			m.fragment(0)
		}
		m.restart(d, c)
	}},
	{"edit huge_pages", 4, func(m *model, d dice, c *sim.Cluster) {
		if value := pick(d, "off", "try", "on"); value != c.Written().HugePages {
			m.edit(c, "huge_pages", value)
		}
	}},
	{"edit the policy", 3, func(m *model, d dice, _ *sim.Cluster) {
		m.setPolicy(randomPolicy(d, len(m.host.Clusters)))
		m.note("policy %+v", m.policy)
	}},
	{"restart", 11, func(m *model, d dice, c *sim.Cluster) {
		if m.host.Kernel.OnDemand > 0 && ourOn(c) && !c.Hooked() { // this is what pages on demand are for
			m.edit(c, "shared_buffers", fmt.Sprint(c.Written().SharedBuffers+4, "MB"))
		}
		m.restart(d, c)
	}},
	{"work begins or ends", 14, func(m *model, d dice, c *sim.Cluster) {
		work := pick(d, c.Works()...)
		for _, other := range m.host.Clusters {
			if slices.Contains(other.Works(), sim.PausedReplay) && d.chance(40) {
				c, work = other, sim.PausedReplay // few clusters are standbys
			}
		}
		if c.Work() != "" {
			work = ""
		}
		m.note("the work of %s is now %q", c.Name, work)
		c.SetWork(work)
		m.followUp(d, c)
	}},
	{"break or repair", 12, func(m *model, d dice, c *sim.Cluster) {
		defect := pick(d, c.Defects()...)
		if slices.Contains(c.Defects(), sim.FailingLibrary) && d.chance(30) {
			defect = sim.FailingLibrary // it has the longest way to go
		}
		// Nothing could bring back a server that is broken while it is down.
		if c.Defect() != "" || m.leftDown[c] {
			m.note("repair %s", c.Name)
			c.Repair()
			return
		}
		m.note("%s gets %s", c.Name, defect)
		c.Break(defect)
		if m.followUp(d, c); d.chance(85) && c.Foreseeable() != "" {
			m.settle(d)
			m.note("repair %s", c.Name) // or most histories would be refused from here on
			c.Repair()
		}
	}},
	{"stop", 4, func(m *model, _ dice, c *sim.Cluster) { m.stop(c) }},
	{"reboot", 8, func(m *model, d dice, _ *sim.Cluster) {
		spec := m.host.Spec
		m.reboot(pick(d, spec.RAM, spec.Used+2*spec.Pool+24))
	}},
	{"fragment", 3, func(m *model, d dice, _ *sim.Cluster) { m.fragment(pick(d, 0, 3, 12)) }},
	{"the other program", 2, func(m *model, _ dice, _ *sim.Cluster) {
		m.note("the other program starts or stops")
		m.host.RunOthers(m.host.Kernel.Others == 0)
	}},
}

func (m *model) move(d dice) {
	var weighted []int
	for i, move := range moves {
		weighted = append(weighted, slices.Repeat([]int{i}, move.weight)...)
	}
	move := moves[pick(d, weighted...)]
	m.reach("move: "+move.name, true)
	move.play(m, d, pick(d, m.host.Clusters...))
	m.settle(d)
}

func (m *model) settle(d dice) {
	m.host.Settle()
	m.wantWatchdogsDone()
	m.note("        %s", m.host)
	m.wantOneView(d, nil)
}

// followUp mostly runs a command that may want to restart a server, while that is in the state that a move has left.
func (m *model) followUp(d dice, c *sim.Cluster) {
	switch plain, moved := d.chance(60), c.Holds() > 0; {
	case d.chance(10):
	case plain && moved:
		m.command(d, sim.Fault{}, "rollback", "--yes", "--all", "--json")
	case plain:
		m.command(d, sim.Fault{}, "apply", "--yes", "--json")
	case moved:
		m.rollback(d, c)
	default:
		m.apply(d, c)
	}
}

// someFlags picks each flag with a chance of one in six.
func someFlags(d dice, flags ...string) (args []string) {
	for _, flag := range flags {
		if d.IntN(6) == 0 {
			args = append(args, strings.Fields(flag)...)
		}
	}
	return args
}

func leaderFlag(d dice) string { return "--patroni-leader " + pick(d, "wait", "restart", "switchover") }

func busyFlag(d dice) string { return "--when-busy " + pick(d, "wait", "proceed", "proceed") }

func (m *model) apply(d dice, c *sim.Cluster) {
	flags := someFlags(d, "--no-restart", "--at-boot", "--cluster "+c.Name, leaderFlag(d), busyFlag(d))
	args := append([]string{"apply", "--yes"}, flags...)
	if p := m.command(d, randomFault(d, 55), args...); succeeded(p) && p.Struck == "" {
		m.wantIdempotent(args)
	}
}

func (m *model) rollback(d dice, c *sim.Cluster) {
	if d.chance(80) && m.inEffect() == 0 {
		m.apply(d, c) // most rollbacks should have something to do
		return
	}
	flags := someFlags(d, "--all", "--no-restart", "--cluster "+c.Name, leaderFlag(d), busyFlag(d))
	m.command(d, randomFault(d, 60), append([]string{"rollback", "--yes"}, flags...)...)
}

func (m *model) edit(c *sim.Cluster, name, value string) {
	m.note("set %s = %s in %s", name, value, c.Name)
	c.Set(name, value)
}

func (m *model) stop(c *sim.Cluster) {
	m.note("stop %s", c.Name)
	c.Stop()
	delete(m.leftDown, c)
}

func (m *model) restart(d dice, c *sim.Cluster) {
	m.stop(c)
	m.note("start %s", c.Name)
	surplus := m.host.Surplus()
	c.StartWith(randomFault(d, 25))
	m.reach("a server has pages on demand", ourOn(c) && m.host.Surplus() > surplus)
}

func (m *model) fragment(more int) {
	m.note("memory fragments, and has room for %d more pages", more)
	m.host.Fragment(more)
}

func (m *model) reboot(ram int) {
	m.note("reboot with %dMB", ram)
	clear(m.leftDown)
	m.host.Reboot(ram)
}
