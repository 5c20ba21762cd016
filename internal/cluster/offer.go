package cluster

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/size"
)

// Offer is what a restart would cost, or has cost, of all that a server gives its clients, its standbys and its archive.
type Offer struct {
	// AtRisk is what it gives now, and its next start would not. Broken is what it has stopped giving already.
	AtRisk, Broken []Loss `json:",omitempty"`
	// Unchecked names what could not be foreseen.
	Unchecked []string `json:",omitempty"`
	// Replay is zero but for a standby that streams.
	Replay Replay `json:",omitzero"`
	// Followers are the standbys that stream from the server.
	Followers []Follower `json:",omitempty"`
	// Lost is what it gave before its last restart and does not give now. Awaited may yet come back.
	Lost, Awaited []Loss `json:",omitempty"`
}

// ServiceKind is a kind of thing that a server gives. Its values are stored, and --accept takes them.
type ServiceKind string

// The kinds.
const (
	AddressService ServiceKind = "address"
	SocketService  ServiceKind = "socket"
	TLSService     ServiceKind = "tls"
	// LoginService is pghuge's own login.
	LoginService    ServiceKind = "login"
	DatabaseService ServiceKind = "database"
	// RoleService is named PrimaryRole or StandbyRole.
	RoleService    ServiceKind = "role"
	CommitService  ServiceKind = "commits"
	StandbyService ServiceKind = "standby"
	// SenderService stands for a standby where there is no login, and is named for its role.
	SenderService       ServiceKind = "walsender"
	SubscriberService   ServiceKind = "subscriber"
	SubscriptionService ServiceKind = "subscription"
	ReceiverService     ServiceKind = "walreceiver"
	SlotService         ServiceKind = "slot"
	// ArchiverService is the process, and ArchivingService its success.
	ArchiverService  ServiceKind = "archiver"
	ArchivingService ServiceKind = "archiving"
	WorkerService    ServiceKind = "worker"
)

// The names of a RoleService.
const (
	PrimaryRole = "primary"
	StandbyRole = "standby"
)

// Service is one thing that a server gives.
type Service struct {
	Kind ServiceKind `json:"kind"`
	// Name is "" for a kind of which there is only one.
	Name string `json:"name,omitempty"`
}

var serviceWords = map[ServiceKind]string{
	AddressService: "the address %s", SocketService: "the socket %s", TLSService: "TLS",
	LoginService: "logins", DatabaseService: "logins to the database %q", RoleService: "its role as a %s",
	CommitService: "the ability to commit", StandbyService: "its standby %q", SenderService: "its standby that logs in as %q",
	SubscriberService: "the subscriber on its slot %q", SubscriptionService: "its subscription %q",
	ReceiverService: "the stream from its primary", SlotService: "the replication slot %q",
	ArchiverService: "its archiver", ArchivingService: "WAL archiving", WorkerService: "the background worker %q",
}

// String names it for people.
func (s Service) String() string {
	words, known := serviceWords[s.Kind]
	switch {
	case !known:
		return s.Word()
	case s.Name == "":
		return words
	}
	return fmt.Sprintf(words, s.Name)
}

var notInWord = regexp.MustCompile(`[^\pL\pN_.-]+`)

// Word names it for --accept, which also takes its kind for all of that kind.
func (s Service) Word() string {
	return strings.TrimSuffix(string(s.Kind)+"."+notInWord.ReplaceAllString(s.Name, "_"), ".")
}

// Waived reports whether the operator has said that the server may be without it.
func (s Service) Waived(accepts func(name string) bool) bool {
	return accepts(s.Word()) || accepts(string(s.Kind))
}

// Loss is a service with the reason why a server is, or would be, without it.
type Loss struct {
	Service
	Why string `json:"why,omitempty"`
}

// Replay is how far a standby is from needing its primary. After a start it asks for no WAL until it has replayed all
// that it has.
type Replay struct {
	// Delay is the next start's recovery_min_apply_delay, and Backlog the WAL that is received and not replayed.
	Delay   time.Duration
	Backlog size.Bytes
	// Redo is the WAL since its last restartpoint, all of which a start replays.
	Redo size.Bytes `json:",omitzero"`
	// HasSlot says that its primary keeps WAL for it.
	HasSlot bool
}

// What a restart waits out. More than this, and a standby is left to catch up by itself.
const (
	ShortDelay   = 10 * time.Second
	ShortBacklog = size.GB
)

// ShortRedo is replayed in a moment, and so is worth no checkpoint on a primary.
const ShortRedo = 16 * size.MB

// Late reports whether the standby would be long without its stream.
func (r Replay) Late() bool { return r.Delay > ShortDelay || r.Backlog > ShortBacklog }

// Follower is a standby as its primary sees it.
type Follower struct {
	Name    string
	HasSlot bool
	// ReplayLag is the age of the WAL that it is replaying.
	ReplayLag time.Duration
	// Exposed is the WAL that it has yet to be sent, if a checkpoint could remove some of that. Otherwise it is 0.
	Exposed size.Bytes
}

// Noted is what is stored of a server's offer. Every later release must read its JSON.
type Noted struct {
	DataDir  string `json:"data_dir"`
	SystemID uint64 `json:"system_id,omitempty,string"`
	Standby  bool   `json:"standby,omitempty"`
	// Route is pghuge's login, unless NoLogin says that it has none.
	Route   Route `json:"login,omitzero"`
	NoLogin bool  `json:"no_login,omitempty"`
	// Services is what the postmaster with that PID and start gave, and any later one has yet to be seen giving.
	PID      int       `json:"pid,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Services []Service `json:"services,omitempty"`
	// ReplayTime is how long after a start a standby may be without its stream.
	ReplayTime time.Duration `json:"replay_time_ns,omitempty"`
	// Lost is what a restart was seen to lose.
	Lost []Loss `json:"lost,omitempty"`
}

// IsOf reports whether Services was noted of this very postmaster.
func (n Noted) IsOf(s *Server) bool { return s != nil && s.PID == n.PID && s.Started.Equal(n.Started) }

// Awaited lists what an earlier postmaster gave, and this one has yet to be seen giving.
func (n Noted) Awaited(s *Server) []Service {
	if n.IsOf(s) {
		return nil
	}
	return n.Services
}

// Due lists what a running server has to be seen giving.
func (n Noted) Due(s *Server) (due []Service) {
	for _, loss := range n.Lost {
		due = append(due, loss.Service)
	}
	return append(due, n.Awaited(s)...)
}
