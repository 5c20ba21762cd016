package patroni

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/safefile"
)

// readTimeout bounds a request that only asks.
const readTimeout = 10 * time.Second

// API is the REST API of one member on this host.
type API struct {
	name, base     string
	user, password string
	client         *http.Client
	// tlsFor checks a member that goes by a name. It is nil without TLS.
	tlsFor func(name string) (*tls.Config, error)
}

// API prepares a client. Certificates and keys are read through files.
func (c Config) API(files safefile.Root) (*API, error) {
	host, port, err := net.SplitHostPort(c.values["restapi/listen"])
	if err != nil {
		return nil, fmt.Errorf("%s has no restapi.listen of the form HOST:PORT", c.Path)
	}
	advertised, _, _ := net.SplitHostPort(c.values["restapi/connect_address"])
	if isWildcard(host) {
		host = "localhost"
		// An allowlist is more likely to know the member's own address than the loopback.
		if c.values["restapi/allowlist/0"] != "" || c.values["restapi/allowlist_include_members"] != "" {
			host = cmp.Or(advertised, host)
		}
	}

	a := &API{name: c.Name}
	transport := &http.Transport{DisableKeepAlives: true}
	scheme := "http"
	if c.values["restapi/certfile"] != "" {
		a.tlsFor = func(name string) (*tls.Config, error) { return c.tlsConfig(files, name) }
		if transport.TLSClientConfig, err = a.tlsFor(cmp.Or(advertised, host)); err != nil {
			return nil, err
		}
		scheme = "https"
	}
	a.base = scheme + "://" + net.JoinHostPort(host, port)
	a.client = newClient(transport)
	a.user, a.password, _ = strings.Cut(c.values["restapi/auth"], ":")
	if user := c.values["restapi/authentication/username"]; user != "" {
		a.user = user
		a.password = c.values["restapi/authentication/password"]
	}
	return a, nil
}

// newClient follows no redirect. With a transport that has no proxy, a password goes to one address alone.
func newClient(transport *http.Transport) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
}

// isWildcard reports whether listening on host means listening on every address.
func isWildcard(host string) bool {
	return host == "" || host == "*" || net.ParseIP(host).IsUnspecified()
}

// tlsConfig accepts the member's own certificate, which rarely names the loopback, or one that its CA vouches for.
func (c Config) tlsConfig(files safefile.Root, name string) (*tls.Config, error) {
	own, err := files.ReadFile(c.values["restapi/certfile"])
	if err != nil {
		return nil, fmt.Errorf("cannot read restapi.certfile: %w", err)
	}
	var roots *x509.CertPool
	if ca, err := files.ReadFile(cmp.Or(c.values["ctl/cacert"], c.values["restapi/cafile"])); err == nil {
		roots = x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
	}
	config := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		for block, rest := pem.Decode(own); block != nil; block, rest = pem.Decode(rest) {
			if bytes.Equal(block.Bytes, state.PeerCertificates[0].Raw) {
				return nil
			}
		}
		options := x509.VerifyOptions{DNSName: name, Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}}
	for _, section := range []string{"ctl/", "restapi/"} {
		certificate, _ := files.ReadFile(c.values[section+"certfile"])
		key, _ := files.ReadFile(cmp.Or(c.values[section+"keyfile"], c.values[section+"certfile"]))
		if pair, err := tls.X509KeyPair(certificate, key); err == nil {
			config.Certificates = []tls.Certificate{pair}
			break
		}
	}
	return config, nil
}

// RefusedError is an answer other than success.
type RefusedError struct {
	Request string
	Status  int
	Reason  string
	// Undecided says that Patroni only stopped waiting for a switchover or a start, which may still happen.
	// A start that outlasts primary_start_timeout is not told from one that has failed.
	Undecided bool
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("Patroni answered %s with %d: %s", e.Request, e.Status, e.Reason)
}

func (a *API) do(ctx context.Context, method, path string, body any) ([]byte, error) {
	var payload []byte
	if body != nil {
		payload, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, a.base+path, bytes.NewReader(payload))
	if err != nil {
		return nil, errors.New("restapi.listen is not an address")
	}
	if a.user != "" && method != http.MethodGet {
		request.SetBasicAuth(a.user, a.password)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Patroni: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 4<<20))
	unavailable := response.StatusCode == http.StatusServiceUnavailable
	// A member whose PostgreSQL is down describes itself all the same, under 503.
	describesItself := unavailable && path == "/patroni"
	if response.StatusCode >= 300 && !describesItself {
		reason, _, _ := strings.Cut(string(answer[:min(len(answer), 200)]), "\n")
		switchoverUnknown := path == "/switchover" && strings.Contains(reason, "unknown")
		undecided := unavailable && (switchoverUnknown || strings.Contains(reason, "still starting"))
		return nil, &RefusedError{method + " " + path, response.StatusCode, reason, undecided}
	}
	return answer, err
}

func (a *API) get(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	answer, err := a.do(ctx, http.MethodGet, path, nil)
	if err == nil && json.Unmarshal(answer, into) != nil {
		err = fmt.Errorf("what answers at %s is not Patroni", a.base)
	}
	return err
}

// Reload has Patroni read its configuration again, at its next cycle.
func (a *API) Reload(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	_, err := a.do(ctx, http.MethodPost, "/reload", nil)
	return err
}

// Restart restarts PostgreSQL in place. With asReplica, Patroni refuses if the member has become the leader.
func (a *API) Restart(ctx context.Context, asReplica bool) error {
	filter := map[string]string{}
	if asReplica {
		filter["role"] = "replica"
	}
	_, err := a.do(ctx, http.MethodPost, "/restart", filter)
	return err
}

// Switchover hands the lead to a replica of Patroni's choice, which restarts this member's PostgreSQL as a replica.
func (a *API) Switchover(ctx context.Context) error {
	_, err := a.do(ctx, http.MethodPost, "/switchover", map[string]string{"leader": a.name})
	return err
}
