package offer

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/size"
)

// forecast is a server whose next start is being thought through.
type forecast struct {
	host machine.Host
	*cluster.Cluster
	login sql.Login
	said  answers
	found cluster.Offer
}

// Foresee finds what a ready server gives that its next start would not, although that start would work.
// It logs in to pghuge's own database alone, and on an ordinary server it starts no program.
func Foresee(ctx context.Context, h machine.Host, c *cluster.Cluster, noLogin bool) *cluster.Offer {
	f := &forecast{host: h, Cluster: c, login: h.Login(ctx, c.Instance, c.Server)}
	if noLogin {
		f.login.Refusal = errNoLogin
	}
	statements := []string{databaseQuery, preloadQuery, listenQuery}
	receives := postmaster.WALReceiver(h, c.Server) != 0
	if receives {
		statements = append(statements, backlogQuery, redoQuery)
	}
	if slices.ContainsFunc(postmaster.Children(h, c.Server.PID), func(p postmaster.Child) bool { return p.Is("walsender") }) {
		statements = append(statements, senderQuery)
	}
	f.said = ask(ctx, f.login, statements...)

	f.checkLocales(ctx)
	f.checkLibraries()
	f.checkAddresses(ctx)
	f.checkCertificate(ctx)
	f.found.Followers = followers(f.said)
	if receives {
		f.found.Replay = replayOf(c, f.said)
	}
	return &f.found
}

func (f *forecast) atRisk(kind cluster.ServiceKind, name, format string, args ...any) {
	loss := cluster.Loss{Service: cluster.Service{Kind: kind, Name: name}, Why: fmt.Sprintf(format, args...)}
	f.found.AtRisk = append(f.found.AtRisk, loss)
}

func (f *forecast) cannotCheck(what string) {
	if !slices.Contains(f.found.Unchecked, what) {
		f.found.Unchecked = append(f.found.Unchecked, what)
	}
}

func applyDelay(c *cluster.Cluster) time.Duration {
	return c.Config.Milliseconds("recovery_min_apply_delay", 0)
}

func replayOf(c *cluster.Cluster, said answers) cluster.Replay {
	r := cluster.Replay{Delay: applyDelay(c), HasSlot: c.Config.Value("primary_slot_name", "") != ""}
	if rows, _ := said.rows(backlogQuery); len(rows) == 1 {
		r.Backlog = size.Bytes(max(parse.Int(rows[0][0]), 0))
	}
	if rows, _ := said.rows(redoQuery); len(rows) == 1 {
		r.Redo = size.Bytes(max(parse.Int(rows[0][0]), 0))
	}
	return r
}

func followers(said answers) (all []cluster.Follower) {
	senders, _ := said.senders()
	for _, s := range senders {
		if kind, lasts := s.kind(); !lasts || kind != cluster.StandbyService {
			continue
		}
		follower := cluster.Follower{Name: s.application, HasSlot: s.slot != "" && !s.temporary, Exposed: s.exposed}
		if s.replayed < s.flushed {
			follower.ReplayLag = s.replayLag
		}
		all = append(all, follower)
	}
	return all
}

// checkCertificate finds a certificate on disk that is out of date, while the one in use is not. The server would load it.
func (f *forecast) checkCertificate(ctx context.Context) {
	if !f.Config.Bool("ssl", false) {
		return
	}
	path := cluster.InDir(f.DataDir, f.Config.Value("ssl_cert_file", "server.crt"))
	next := firstCertificate([]byte(f.host.Files(f.Instance).Text(path)))
	if next == nil || isCurrent(next) {
		return
	}
	listeners, _ := listenersOf(f.host, f.Server)
	for _, address := range listeners.Addresses() {
		if state, err := handshake(ctx, f.host, f.Instance, address); err == nil && isCurrent(state.PeerCertificates[0]) {
			f.atRisk(cluster.TLSService, "", "it would load the certificate in %s, which is valid only from %s to %s",
				path, next.NotBefore.Format(time.DateOnly), next.NotAfter.Format(time.DateOnly))
			return
		}
	}
}

func firstCertificate(content []byte) *x509.Certificate {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return certificate
		}
	}
	return nil
}

func isCurrent(c *x509.Certificate) bool {
	return time.Now().After(c.NotBefore) && time.Now().Before(c.NotAfter)
}
