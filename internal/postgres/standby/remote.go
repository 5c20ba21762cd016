package standby

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/proc"
)

// remoteSession logs in to a standby's primary as its WAL receiver does. It runs the standby's own psql as the owner,
// with the server's environment: only libpq checks the other end exactly as primary_conninfo asks, before it sends a password.
func remoteSession(ctx context.Context, h machine.Host, c *cluster.Cluster) (session, error) {
	rows, err := h.Login(ctx, c.Instance, c.Server).Query(ctx, "show primary_conninfo")
	if err != nil {
		return nil, err
	}
	conninfo, understood := parseConninfo(strings.Join(slices.Concat(rows...), ""))
	if !understood {
		return nil, errors.New("its primary_conninfo is in a form that pghuge does not read")
	}
	env := slices.DeleteFunc(proc.Of(h.Root, c.Server.PID).Env(), func(v string) bool { return !readByLibpq.MatchString(v) })
	if password := conninfo["password"]; password != "" {
		env = append(env, "PGPASSWORD="+password) // anyone can read a command line
	}
	return func(ctx context.Context, statements ...string) (string, error) {
		spec := c.Command("psql", "-XAtqw", "--set=ON_ERROR_STOP=1", "--dbname="+conninfo.forSession(c.DataDir))
		for _, statement := range statements {
			spec.Args = append(spec.Args, "--command="+statement)
		}
		spec.Env = slices.Concat(spec.Env, env)
		spec.Timeout = primaryPatience
		result, err := h.Run.Run(ctx, spec)
		if err != nil {
			// What psql prints may quote the connection string.
			return "", fmt.Errorf("psql has failed with the login of primary_conninfo: %w", err)
		}
		return strings.TrimSpace(result.Stdout), nil
	}, nil
}

var (
	readByLibpq   = regexp.MustCompile(`^(PG|KRB5|HOME=)`)
	conninfoPair  = regexp.MustCompile(`(?s)^\s*(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s\\]|\\.)*))`)
	escaped       = regexp.MustCompile(`(?s)\\(.)`)
	keywordOnly   = regexp.MustCompile(`^\w+$`)
	secretKeyword = regexp.MustCompile(`password|secret|^scram_`)
	fileKeywords  = []string{"passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"}
)

// conninfo is a connection string's values, by keyword.
type conninfo map[string]string

func parseConninfo(text string) (c conninfo, understood bool) {
	if strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://") {
		return parseURI(text)
	}
	c = conninfo{}
	for strings.TrimSpace(text) != "" {
		pair := conninfoPair.FindStringSubmatch(text)
		if pair == nil {
			return nil, false
		}
		c[pair[1]] = escaped.ReplaceAllString(pair[2]+pair[3], "$1")
		text = text[len(pair[0]):]
	}
	return c, len(c) > 0
}

// parseURI understands one with a single host.
func parseURI(text string) (c conninfo, understood bool) {
	// To libpq a plus sign is not a space.
	uri, err := url.Parse(strings.ReplaceAll(text, "+", "%2B"))
	if err != nil || strings.Contains(uri.Host, ",") || strings.Contains(text, "#") {
		return nil, false
	}
	query, err := url.ParseQuery(uri.RawQuery)
	if err != nil {
		return nil, false
	}
	password, _ := uri.User.Password()
	c = conninfo{
		"host": uri.Hostname(), "port": uri.Port(), "user": uri.User.Username(), "password": password,
		"dbname": strings.TrimPrefix(uri.Path, "/"),
	}
	maps.DeleteFunc(c, func(_, value string) bool { return value == "" })
	for keyword, values := range query {
		if !keywordOnly.MatchString(keyword) {
			return nil, false
		}
		c[keyword] = values[len(values)-1]
	}
	return c, true
}

// forSession spells the string for an ordinary session, without its secrets.
func (c conninfo) forSession(dataDir string) string {
	values := maps.Clone(c)
	maps.DeleteFunc(values, func(keyword, _ string) bool { return secretKeyword.MatchString(keyword) })
	for _, keyword := range fileKeywords {
		if path := values[keyword]; path != "" && path != "system" {
			values[keyword] = cluster.InDir(dataDir, path)
		}
	}
	if name := values["dbname"]; name == "" || name == "replication" {
		values["dbname"] = sql.DefaultDatabase
	}
	maps.Copy(values, conninfo{
		"application_name": "pghuge", "replication": "false", "connect_timeout": "3", "options": "-c search_path=pg_catalog,pg_temp",
	})
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	var pairs []string
	for _, keyword := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, keyword+"='"+quote.Replace(values[keyword])+"'")
	}
	return strings.Join(pairs, " ")
}
