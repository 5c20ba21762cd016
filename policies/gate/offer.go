package gate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/policies/config"
)

// sameOffer covers a server that would start, but not for everyone.
func sameOffer(c Candidate) (a answer) {
	if c.Offer == nil {
		return a
	}
	a.unchecked = c.Offer.Unchecked
	a.findings = AtRisk(c.Cluster, c.Options)
	for _, group := range grouped(c.Offer.Broken) {
		a.findings.Warn(finding.WouldBeLost, c.Name, "", "it is without %s already: %s", group, group[0].Why)
	}
	if v := KeepsWAL(c.Offer.Followers, c.Options); !v.Passes() {
		a.busy = append(a.busy, v.Why)
		a.findings.Warn(finding.Standby, c.Name, "Let it catch up, or raise wal_keep_size. --when-busy proceed does not wait.",
			"the restart waits: %s", v.Why)
	}
	for _, gap := range streamGaps(c) {
		switch {
		case gap.hasSlot:
			a.findings.Warn(finding.Standby, c.Name, "", "%s; its slot keeps the WAL meanwhile", gap.what)
		case c.Options.Accepts(applyDelay):
			a.findings.Warn(finding.Standby, c.Name, "", "%s, and no slot keeps the WAL meanwhile", gap.what)
		default:
			a.declined = new(Declined(gap.what+", and no slot keeps the WAL meanwhile",
				"Give the standby a slot with primary_slot_name. If the WAL is kept by other means, add `--accept "+applyDelay+"`."))
		}
	}
	return a
}

// AtRisk has a blocker for all that the next start would lack, and that the operator has not given up.
func AtRisk(c *cluster.Cluster, o config.Options) (findings finding.List) {
	risks := slices.DeleteFunc(slices.Clone(c.Offer.AtRisk), func(risk cluster.Loss) bool { return risk.Waived(o.Accepts) })
	for _, group := range grouped(risks) {
		findings.Block(finding.WouldBeLost, c.Name,
			"Repair that before it stops. If it may go, add `--accept "+group.words()+"`, or put that in restart.accept.",
			"its next start would be without %s: %s", group, group[0].Why)
	}
	return findings
}

// Losses words what a server is without since a restart, and what it has yet to be seen giving.
func Losses(name string, lost, awaited []cluster.Loss) (findings finding.List) {
	for _, group := range grouped(lost) {
		findings.Block(finding.ServiceLost, name,
			"Repair that, and `pghuge check` sees it. If it is gone on purpose, run `pghuge apply --accept "+group.words()+"`.",
			"since its restart it is without %s: %s", group, group[0].Why)
	}
	for _, group := range grouped(awaited) {
		severity := finding.Warning
		if group[0].Kind == cluster.ReceiverService {
			severity = finding.Info // a delayed standby takes its time by design
		}
		findings.Add(severity, finding.ServiceLost, name, "`pghuge check` looks again.",
			"since its restart it has not been seen with %s yet: %s", group, group[0].Why)
	}
	return findings
}

// lossGroup is losses of one kind. A thousand databases make one finding.
type lossGroup []cluster.Loss

const mostNamed = 5

func grouped(losses []cluster.Loss) (groups []lossGroup) {
	for _, loss := range losses {
		at := slices.IndexFunc(groups, func(g lossGroup) bool { return g[0].Kind == loss.Kind })
		if at < 0 {
			groups = append(groups, lossGroup{loss})
		} else {
			groups[at] = append(groups[at], loss)
		}
	}
	return groups
}

func (g lossGroup) String() string {
	var names []string
	for _, loss := range g[:min(len(g), mostNamed)] {
		names = append(names, loss.String())
	}
	if len(g) > mostNamed {
		names = append(names, fmt.Sprint(len(g)-mostNamed, " more"))
	}
	return strings.Join(names, " and ")
}

// words is what --accept takes for the whole group.
func (g lossGroup) words() string {
	if len(g) > mostNamed {
		return string(g[0].Kind)
	}
	var words []string
	for _, loss := range g {
		words = append(words, loss.Word())
	}
	return strings.Join(words, ",")
}

// KeepsWAL waits for a standby whose WAL the checkpoints of a restart could remove before it is sent.
func KeepsWAL(followers []cluster.Follower, o config.Options) Verdict {
	at := slices.IndexFunc(followers, func(f cluster.Follower) bool { return f.Exposed > 0 })
	if at < 0 || o.ProceedsWhenBusy() {
		return Pass()
	}
	return Say(Wait, "its standby %q has no slot and is %s behind, so a checkpoint could remove WAL that it needs",
		followers[at].Name, followers[at].Exposed)
}

// applyDelay is also what --accept takes for a standby that is late for another reason.
const applyDelay = "recovery_min_apply_delay"

// streamGap is a standby that the restart leaves without a stream for long. A standby asks for WAL only once it has
// replayed all that it has, whichever end of the stream was restarted.
type streamGap struct {
	what    string
	hasSlot bool
}

func streamGaps(c Candidate) (gaps []streamGap) {
	const afterwards = "after the restart %s receives no WAL until it has replayed what it has, "
	delayed := func(who string, delay time.Duration) string {
		return fmt.Sprintf(afterwards+"which takes up to %s by %s", who, delay, applyDelay)
	}
	if r := c.Offer.Replay; r.Delay > cluster.ShortDelay {
		gaps = append(gaps, streamGap{delayed("it", r.Delay), r.HasSlot})
	} else if r.Late() {
		gaps = append(gaps, streamGap{fmt.Sprintf(afterwards+"which is %s", "it", r.Backlog), r.HasSlot})
	}

	own := len(gaps)
	for _, standby := range c.All {
		delay := standby.Config.Milliseconds(applyDelay, 0)
		follows := !c.Replication.Standby && standby.Replication.Receives && areCopies(standby, c.Cluster)
		if follows && delay > cluster.ShortDelay {
			gaps = append(gaps, streamGap{delayed("its standby "+standby.Name, delay), standby.Config.Value("primary_slot_name", "") != ""})
		}
	}
	// Of a standby elsewhere only the lag shows. One that was named above is among these too.
	for _, follower := range c.Offer.Followers {
		named := slices.ContainsFunc(gaps[own:], func(gap streamGap) bool { return gap.hasSlot == follower.HasSlot })
		if follower.ReplayLag > time.Minute && !named {
			who := fmt.Sprintf("its standby %q", follower.Name)
			gaps = append(gaps, streamGap{fmt.Sprintf(afterwards+"which is %s old", who, follower.ReplayLag), follower.HasSlot})
		}
	}
	return gaps
}
