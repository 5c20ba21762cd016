// Package offer reads what a running server gives its clients, its standbys and its archive. It notes that before a
// restart, foresees what the next start would lack, and compares the new server with the note.
package offer

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/archiving"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// status is how a server stands with one service.
type status int

const (
	// unseen could not be looked at.
	unseen status = iota
	given
	// retired is not asked for any more: it was dropped or disabled, which no restart does, or has nothing to do.
	retired
	// undecided shows no fault, and no success yet either.
	undecided
	// absent may come by itself, and gone will not.
	absent
	gone
	// denied is a login that pg_hba.conf turns away.
	denied
)

type sighting struct {
	status status
	why    string
}

// look is a server at one moment.
type look struct {
	host machine.Host
	*cluster.Cluster
	login    sql.Login
	said     answers
	children []postmaster.Child

	// seen has the services that were met, in order, and others stands for the rest of each kind.
	seen   map[cluster.Service]sighting
	order  []cluster.Service
	others map[cluster.ServiceKind]sighting
}

// lookAt logs in once. It leaves the listeners and the databases to methods of their own, which cost more.
func lookAt(ctx context.Context, h machine.Host, c *cluster.Cluster, noLogin bool) *look {
	l := &look{
		host: h, Cluster: c, login: h.Login(ctx, c.Instance, c.Server), children: postmaster.Children(h, c.Server.PID),
		seen: map[cluster.Service]sighting{}, others: map[cluster.ServiceKind]sighting{},
	}
	if noLogin {
		l.login.Refusal = errNoLogin
	}
	l.said = ask(ctx, l.login, serverQuery, databaseQuery, senderQuery, slotQuery, subscriptionQuery, workerQuery, receiverQuery)
	l.seeLogin(ctx)
	l.seeRole()
	l.seeCommits()
	l.seeSenders()
	l.seeReceiver()
	l.seeArchiver()
	l.seeListed(cluster.SlotService, slotQuery, l.missingSlot())
	l.seeListed(cluster.SubscriptionService, subscriptionQuery, sighting{status: retired})
	l.seeListed(cluster.WorkerService, workerQuery, sighting{absent, "it does not run"})
	return l
}

const errNoLogin = sql.DeniedError("pghuge has no SQL login")

func (l *look) see(kind cluster.ServiceKind, name string, s sighting) {
	service := cluster.Service{Kind: kind, Name: name}
	if _, met := l.seen[service]; !met {
		l.order = append(l.order, service)
	}
	l.seen[service] = s
}

// seeAnother numbers the services that share a name, so that two before are two afterwards.
func (l *look) seeAnother(kind cluster.ServiceKind, name string) {
	n := 1
	for l.seen[cluster.Service{Kind: kind, Name: numbered(name, n)}].status == given {
		n++
	}
	l.see(kind, numbered(name, n), sighting{status: given})
}

func numbered(name string, n int) string {
	if n == 1 && name != "" {
		return name
	}
	return strings.TrimSpace(fmt.Sprint(name, " ", n))
}

func (l *look) of(service cluster.Service) sighting {
	if s, met := l.seen[service]; met {
		return s
	}
	if service.Kind == cluster.AddressService && covers(l.order, service) {
		return sighting{status: given}
	}
	return l.others[service.Kind]
}

func (l *look) given() []cluster.Service {
	return slices.DeleteFunc(slices.Clone(l.order), func(s cluster.Service) bool { return l.seen[s].status != given })
}

func (l *look) seeLogin(ctx context.Context) {
	err := l.said.loginErr
	switch {
	case err == nil:
		l.see(cluster.LoginService, "", sighting{status: given})
	case sql.IsDenied(err):
		l.see(cluster.LoginService, "", sighting{denied, err.Error()})
	case l.tryDatabase(ctx, "").status == unseen:
		l.see(cluster.LoginService, "", sighting{unseen, err.Error()})
	default:
		l.see(cluster.LoginService, "", sighting{absent, err.Error()})
	}
}

func (l *look) isStandby() bool {
	if server, known := l.said.server(); known {
		return server.inRecovery
	}
	return l.Replication.Standby
}

func (l *look) seeRole() {
	role := cluster.PrimaryRole
	if l.isStandby() {
		role = cluster.StandbyRole
	}
	l.see(cluster.RoleService, role, sighting{status: given})
	l.others[cluster.RoleService] = sighting{gone, "it is a " + role}
}

// standbyCount finds how many standbys synchronous_standby_names asks for, where that is not one.
var standbyCount = regexp.MustCompile(`(?i)^\s*(?:any|first)?\s*(\d+)\s*\(`)

func standbysNeeded(names string, commitsWait bool) int64 {
	if names == "" || !commitsWait {
		return 0
	}
	if match := standbyCount.FindStringSubmatch(names); match != nil {
		return parse.Int(match[1])
	}
	return 1
}

// seeCommits goes by all that a commit would wait or fail for. A real one would write WAL, and could hang.
func (l *look) seeCommits() {
	server, known := l.said.server()
	if !known {
		return
	}
	needs := standbysNeeded(server.standbyNames, server.commitsWait)
	senders, visible := l.said.senders()
	has := int64(len(slices.DeleteFunc(senders, func(s sender) bool { return !s.synchronous })))
	s := sighting{status: given}
	switch {
	case server.inRecovery:
		s = sighting{gone, "it is in recovery"}
	case server.readOnly:
		s = sighting{gone, "default_transaction_read_only is on"}
	case has >= needs:
	case !visible:
		s = sighting{status: unseen}
	default:
		s = sighting{absent, fmt.Sprintf("each commit waits, since synchronous_standby_names asks for %d and it has %d", needs, has)}
	}
	l.see(cluster.CommitService, "", s)
}

// senderInTitle finds the role in "postgres: walsender alice 10.0.0.5(51234) streaming 0/3000148".
var senderInTitle = regexp.MustCompile(`: walsender (\S+) .* (streaming|START_REPLICATION)\b`)

func (l *look) seeSenders() {
	away := sighting{absent, "it has not connected again"}
	l.others[cluster.SenderService] = away
	for _, child := range l.children {
		if match := senderInTitle.FindStringSubmatch(child.Title); match != nil {
			l.seeAnother(cluster.SenderService, match[1])
		}
	}
	senders, visible := l.said.senders()
	if !visible {
		return
	}
	l.others[cluster.StandbyService] = away
	l.others[cluster.SubscriberService] = away
	for _, s := range senders {
		if kind, lasts := s.kind(); lasts {
			l.seeAnother(kind, s.serviceName())
		}
	}
}

func (l *look) seeReceiver() {
	l.see(cluster.ReceiverService, "", sighting{absent, "it has no WAL receiver that streams"})
	if l.streams() {
		l.see(cluster.ReceiverService, "", sighting{status: given})
	}
}

func (l *look) streams() bool {
	receiver := postmaster.WALReceiver(l.host, l.Server)
	if receiver == 0 {
		return false
	}
	// The status is null for a login without pg_read_all_stats.
	if rows, known := l.said.rows(receiverQuery); known && !slices.Contains(slices.Concat(rows...), "") {
		return slices.Contains(slices.Concat(rows...), "streaming")
	}
	time.Sleep(time.Second) // a receiver that is refused ends at once
	return receiver == postmaster.WALReceiver(l.host, l.Server)
}

func (l *look) seeArchiver() {
	at := slices.IndexFunc(l.children, postmaster.Child.IsArchiver)
	if at < 0 {
		l.see(cluster.ArchiverService, "", sighting{absent, "it has no archiver process"})
		l.see(cluster.ArchivingService, "", sighting{absent, "it has no archiver process"})
		return
	}
	l.see(cluster.ArchiverService, "", sighting{status: given})
	title := l.children[at].Title
	state := archiving.ReadAmong(l.host, l.Instance, l.children)
	server, _ := l.said.server()
	// A command that is not found ends the archiver, and leaves no trace in pg_stat_archiver.
	stalled := len(state.Ready) > 0 && !state.Working
	switch {
	case server.archiveFails || strings.Contains(title, " failed on "):
		l.see(cluster.ArchivingService, "", sighting{absent, state.Describe(l.Cluster)})
	case server.hasArchived || strings.Contains(title, " last was "):
		l.see(cluster.ArchivingService, "", sighting{status: given})
	case stalled:
		l.see(cluster.ArchivingService, "", sighting{absent, state.Describe(l.Cluster)})
	case state.Working:
		l.see(cluster.ArchivingService, "", sighting{status: undecided})
	default:
		l.see(cluster.ArchivingService, "", sighting{status: retired}) // there is nothing to archive
	}
}

func (l *look) missingSlot() sighting {
	if l.Patroni != nil {
		return sighting{status: retired} // Patroni makes and drops slots as members come and go
	}
	return sighting{gone, "it is not in pg_replication_slots"}
}

var statusWords = map[string]status{"given": given, "absent": absent, "gone": gone, "retired": retired}

// seeListed takes a kind from a query whose rows are a name, one of statusWords, and what to say if that is not "given".
func (l *look) seeListed(kind cluster.ServiceKind, query string, others sighting) {
	rows, known := l.said.rows(query)
	if !known {
		return
	}
	l.others[kind] = others
	for _, row := range rows {
		l.see(kind, row[0], sighting{statusWords[row[1]], row[2]})
	}
}
