package authchange

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/pghuge/pghuge/internal/postgres/hba"
)

// judge puts clients to the rules of the next start.
type judge struct {
	rules  hba.Rules
	maps   hba.Maps
	server answers
	door   *door
	verdict
}

// verdict has a clause for each client that would be shut out, and for each of which that cannot be told.
type verdict struct{ shutOut, doubtful, unchecked []string }

func (v verdict) harm() (harm string, unknown bool) {
	switch {
	case v.shutOut != nil:
		return "it would shut out " + briefly(v.shutOut, "; "), false
	case v.doubtful != nil:
		return "it may shut out " + briefly(v.doubtful, "; "), true
	}
	return "", false
}

func addOnce(list *[]string, clause string) {
	if !slices.Contains(*list, clause) {
		*list = append(*list, clause)
	}
}

func (j *judge) all(ctx context.Context, clients []client) verdict {
	if j.rules.Err != nil {
		return verdict{doubtful: []string{"any client, since " + j.rules.Err.Error()}}
	}
	for _, c := range clients {
		j.connected(ctx, c)
	}
	j.absent(ctx, clients)
	return j.verdict
}

// connected passes a client only if every rule that could be its own lets it in.
func (j *judge) connected(ctx context.Context, c client) {
	if c.obscure {
		addOnce(&j.doubtful, fmt.Sprintf("%s, of which too little shows without an SQL login", c))
		return
	}
	deciding := j.rules.Deciding(c.Client)
	best := hba.No
	var objection string
	for _, rule := range deciding {
		admits, why := j.admits(ctx, rule, c)
		best = max(best, admits)
		if admits != hba.Yes && objection == "" {
			objection = fmt.Sprintf("%s, %s", c, why)
		}
	}
	switch {
	case objection == "":
	case best == hba.No:
		addOnce(&j.shutOut, objection)
	case len(deciding) > 1:
		addOnce(&j.doubtful, fmt.Sprintf("%s (pghuge cannot tell whether %s matches it)", objection, deciding[0].Where))
	default:
		addOnce(&j.doubtful, objection)
	}
}

// passwordMethods check a password against the role's own.
var passwordMethods = []string{"scram-sha-256", "md5", "password"}

// admits tells whether a rule lets a client in with the credentials that it has used. why is a clause for when it may not.
func (j *judge) admits(ctx context.Context, rule hba.Rule, c client) (_ hba.Match, why string) {
	if rule.Where == "" {
		return hba.No, "which no line lets in"
	}
	if admits := j.byCertificate(rule, c); admits != hba.Yes {
		return admits, "of which " + rule.Where + " wants a certificate for its role"
	}
	wants := fmt.Sprintf("of which %s wants %s authentication", rule.Where, rule.Method)
	if slices.Contains(passwordMethods, rule.Method) {
		return j.byOwnPassword(ctx, rule, c, wants)
	}
	switch rule.Method {
	case "trust", "cert":
		return hba.Yes, ""
	case hba.Reject:
		return hba.No, "which " + rule.Where + " rejects"
	case "peer":
		return j.byPeer(rule, c, wants)
	case "gss":
		return min(c.usesGSS, unlessMapped(rule)), wants
	}
	// Another service decides, of which only a refusal for lack of any password can be foreseen.
	if rule.Method != "ident" && j.demandNow(ctx, rule, c) == nothing {
		return hba.No, wants + ", and which needs no password now"
	}
	return hba.Maybe, wants
}

// unlessMapped is for a method whose name for the client does not show, so that no map can be tried.
func unlessMapped(rule hba.Rule) hba.Match {
	if rule.Map != "" {
		return hba.Maybe
	}
	return hba.Yes
}

var commonName = regexp.MustCompile(`/CN=([^/]*)`)

func (j *judge) byCertificate(rule hba.Rule, c client) hba.Match {
	// The server cuts a subject off at the length of a name.
	const longestSubject = 63
	needsName := rule.Method == "cert" || rule.ClientCert == "verify-full"
	needsAny := rule.ClientCert == "verify-ca" || rule.ClientCert == "1"
	name := commonName.FindStringSubmatch(c.subject)
	switch {
	case !needsName && !needsAny:
		return hba.Yes
	case !needsName || c.certified != hba.Yes:
		return c.certified
	case name == nil || rule.ClientName == "DN" || len(c.subject) >= longestSubject:
		return hba.Maybe
	}
	return j.maps.Allows(rule.Map, name[1], c.Client)
}

func (j *judge) byPeer(rule hba.Rule, c client, wants string) (hba.Match, string) {
	account, present := c.systemUser()
	switch {
	case !present:
		return hba.Yes, ""
	case account == "":
		return hba.Maybe, wants + ", and whose account does not show"
	case rule.Map != "" && j.maps.Err != nil:
		return hba.No, fmt.Sprintf("%s by a map, and no map would load: %v", wants, j.maps.Err)
	}
	return j.maps.Allows(rule.Map, account, c.Client), fmt.Sprintf("%s, and which runs as %q", wants, account)
}

func (j *judge) byOwnPassword(ctx context.Context, rule hba.Rule, c client, wants string) (hba.Match, string) {
	kind := j.server.roles[c.User].password
	switch {
	case kind == noPassword:
		return hba.No, wants + ", and whose role has no valid password"
	case kind == md5Password && rule.Method == "scram-sha-256":
		return hba.No, wants + ", and whose role has an MD5 password"
	}
	onThisHost := j.door.reaches(c.Address)
	hasOtherProof := c.certified == hba.Yes || c.usesGSS == hba.Yes
	switch demand := j.demandNow(ctx, rule, c); {
	case demand == aPassword:
		return hba.Yes, ""
	case demand == nothing, demand == refusal && onThisHost && !hasOtherProof:
		return hba.No, wants + ", and which needs no password now"
	case onThisHost || kind == "" || hasOtherProof:
		return hba.Maybe, wants + ", and which may have used no password"
	}
	addOnce(&j.unchecked, "whether clients on other hosts know their roles' passwords")
	return hba.Yes, ""
}

// demandNow asks the running server about a client. For one on another host it asks from an address of this host that
// falls under the same new rule, if there is one.
func (j *judge) demandNow(ctx context.Context, rule hba.Rule, c client) demand {
	if j.door.reaches(c.Address) {
		return j.door.demandOf(ctx, c.Client)
	}
	for _, network := range j.rules.Networks {
		neighbour := c.Client
		neighbour.Address = network.Addr()
		alike := neighbour.Address.IsGlobalUnicast() && neighbour.Address.Is4() == c.Address.Is4()
		if alike && j.door.reaches(neighbour.Address) && j.rules.Deciding(neighbour)[0].Where == rule.Where {
			return j.door.demandOf(ctx, neighbour)
		}
	}
	return untold
}
