package startcheck

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
)

// tlsHosts is pg_hosts.conf. From 19, with ssl_sni, its lines take the place of the settings for the certificate and key.
type tlsHosts struct {
	// configs is the file and those that it includes. It is empty if the server will not read one.
	configs []string
	// files are all that the lines name, and keys the private keys among them, with absolute paths.
	files, keys []string
	// untried says why the trial has to do without TLS, or is "".
	untried string
}

// hostsField matches a comment, or a field, which may be a list with commas.
var hostsField = regexp.MustCompile(`#.*|(?:"[^"]*"|,\s*|[^\s"#,])+`)

func (s *nextStart) readHosts() (hosts tlsHosts) {
	if !s.Config.Bool("ssl", false) || !s.Config.Bool("ssl_sni", false) {
		return hosts
	}
	hosts.configs = []string{filepath.Join(s.Home, "pg_hosts.conf")}
	if line, set := s.Config.Lookup("hosts_file"); set {
		hosts.configs[0] = cluster.InDir(s.WorkingDir(), line.Value)
	}
	const mostFiles = 100
	for at := 0; at < min(len(hosts.configs), mostFiles); at++ {
		for _, included := range configfiles.AuthIncludes(s.files, hosts.configs[at]) {
			if !slices.Contains(hosts.configs, included) {
				hosts.configs = append(hosts.configs, included)
			}
		}
		for line := range strings.Lines(strings.ReplaceAll(s.files.Text(hosts.configs[at]), "\\\n", "")) {
			s.addHost(&hosts, line)
		}
	}
	return hosts
}

// addHost takes in a line: host names, a certificate, a key, a CA's certificate and a passphrase command.
func (s *nextStart) addHost(hosts *tlsHosts, line string) {
	const keyField, commandField = 2, 4
	fields := slices.DeleteFunc(hostsField.FindAllString(line, -1), func(field string) bool { return field[0] == '#' })
	if len(fields) <= keyField {
		return // an include, or a mistake that the trial finds
	}
	for at := 1; at < min(len(fields), commandField); at++ {
		name := strings.ReplaceAll(fields[at], `"`, "")
		if name == "" {
			continue
		}
		// The trial's directory has copies of the top two levels of the data directory.
		if !filepath.IsAbs(name) && (!filepath.IsLocal(name) || strings.Count(filepath.Clean(name), "/") > 1) {
			hosts.untried = "the TLS files"
		}
		path := cluster.InDir(s.DataDir, name)
		hosts.files = append(hosts.files, path)
		if at == keyField {
			hosts.keys = append(hosts.keys, path)
		}
		if encryptedPEM.MatchString(s.files.Text(path)) {
			hosts.untried = "the passphrase of a TLS key"
		}
	}
}

// checkTLSHosts covers the files themselves, of which the trial may see only copies, or nothing.
func (s *nextStart) checkTLSHosts(context.Context) {
	s.hosts = s.readHosts()
	for _, file := range s.hosts.files {
		s.need("a TLS file of "+s.hosts.configs[0], file, unix.R_OK)
	}
	for _, key := range s.hosts.keys {
		s.checkKeyMode(key)
	}
	if s.hosts.untried != "" {
		s.cannotCheck(s.hosts.untried + " in " + s.hosts.configs[0])
	}
}
