package postmaster

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/proc"
)

// Child is a process of a server. Its title is such as "postgres: 17/main: walsender alice [local] streaming 0/3000148".
type Child struct {
	PID   int
	Title string
}

// Children lists the processes of the postmaster with that pid.
func Children(h machine.Host, postmaster int) (children []Child) {
	for _, pid := range proc.Of(h.Root, postmaster).Children() {
		children = append(children, Child{pid, proc.Of(h.Root, pid).Title()})
	}
	return children
}

// Is reports whether the title names a kind of process, such as "archiver", after any cluster_name.
func (c Child) Is(kind string) bool { return strings.Contains(c.Title+" ", ": "+kind+" ") }

// A backend's title names its peer: "postgres: alice shop 10.0.0.5(51234) idle".
var peerInTitle = regexp.MustCompile(`^postgres: .* (\[local\]|\S+\(\d+\))( |$)`)

// HasPeer reports whether the process serves a connection, which may be one for replication.
func (c Child) HasPeer() bool { return peerInTitle.MatchString(c.Title) }

// Peer is the client's host, by address or by name, and its port. A Unix socket is "[local]" and 0.
func (c Child) Peer() (host string, port int) {
	match := peerInTitle.FindStringSubmatch(c.Title)
	if match == nil {
		return "", 0
	}
	host, number, _ := strings.Cut(strings.TrimSuffix(match[1], ")"), "(")
	return host, int(parse.Int(number))
}

// Command is the end of a backend's title: the tag of its running command, or a word such as "idle".
func (c Child) Command() string {
	return strings.TrimSuffix(strings.TrimPrefix(c.Title, peerInTitle.FindString(c.Title)), " waiting")
}

// IsSession reports whether the process serves a client that has logged in, and is not for replication.
func (c Child) IsSession() bool {
	loggingIn := slices.ContainsFunc(loginStates, func(state string) bool { return strings.HasSuffix(c.Title, " "+state) })
	return c.HasPeer() && !c.Is("walsender") && !loggingIn
}

var loginStates = []string{"initializing", "authentication", "startup"}

var endsInPeer = regexp.MustCompile(`(\[local\]|\(\d+\)) *$`)

// Settled leaves out the logins that are being refused, such as pghuge's own. In its first moment, or with
// update_process_title off, such a process has a session's title without a state, so those get a second look.
func Settled(h machine.Host, children []Child) []Child {
	showsNoState := func(c Child) bool { return c.HasPeer() && endsInPeer.MatchString(c.Title) }
	if !slices.ContainsFunc(children, showsNoState) {
		return children
	}
	time.Sleep(100 * time.Millisecond)
	settled := slices.Clone(children)
	for i, c := range settled {
		if showsNoState(c) {
			settled[i].Title = proc.Of(h.Root, c.PID).Title()
		}
	}
	return settled
}

// IsArchiver is false for a session of a role that is called so.
func (c Child) IsArchiver() bool { return c.Is("archiver") && !c.HasPeer() }

// IsLogicalSender goes by the title, in which a physical sender shows its position. Without titles none is.
func (c Child) IsLogicalSender() bool {
	return c.Is("walsender") && (strings.HasSuffix(c.Title, " START_REPLICATION") || strings.HasSuffix(c.Title, " idle"))
}
