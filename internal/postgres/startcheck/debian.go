package startcheck

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/safefile"
)

var (
	// debianLine is what pg_ctlcluster accepts in any file that it reads. It takes fewer bare values than the server.
	debianLine = regexp.MustCompile(`^(?:(?i:include(?:_dir|_if_exists)?)\s*=?\s*'[^']+'|` +
		`[\w.-]+\s*[=\s]\s*(?:'(?:[^']|''|\\')*'|-?[[:alnum:]][[:alnum:]._:/+-]*))\s*(?:#.*)?$`)
	debianMode = regexp.MustCompile(`^(auto|manual|disabled)`)
)

// checkDebian covers what pg_ctlcluster gives up on before it runs the server.
func (s *nextStart) checkDebian(ctx context.Context) {
	if !s.StartsByDebian() {
		return
	}
	dir := filepath.Join(cluster.DebianDir, s.Debian)
	switch debianMode.FindString(configfiles.DebianStartMode(s.host.Host, s.Cluster)) {
	case "":
		s.fail("%s/start.conf says none of auto, manual and disabled", dir)
	case "disabled":
		if s.Server != nil {
			s.fail("%s/start.conf says disabled", dir)
		}
	}
	asRoot := s.StartsByUnit() || s.Server == nil // without a unit, we run it as the owner
	if info, err := s.files.Stat(s.ConfigFile); err == nil && asRoot {
		if uid := safefile.Owner(info); uid != 0 && uid != s.Owner.UID {
			s.fail("%s belongs to uid %d, and pg_ctlcluster accepts only root and %s", s.ConfigFile, uid, s.Owner.Name)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.Config.Files)) {
		s.checkDebianGrammar(path, s.Config.Files[path])
	}
	for _, name := range []string{"environment", "pg_ctl.conf"} {
		s.checkDebianFile(configfiles.DebianFile(s.host.Host, s.Cluster, name))
	}
	s.checkPgCtlOptions(ctx, configfiles.DebianFile(s.host.Host, s.Cluster, "pg_ctl.conf"))

	// Only when root runs it does it make its own log directory again.
	const logDir = "/var/log/postgresql"
	if s.files.Exists(s.LogFile) {
		s.need("the log file of pg_ctlcluster", s.LogFile, unix.W_OK)
	} else if !asRoot || filepath.Dir(s.LogFile) != logDir || s.files.Exists(logDir) {
		s.need("the log directory of pg_ctlcluster", filepath.Dir(s.LogFile), unix.W_OK)
	}
}

// checkDebianFile covers a file that gives the server its environment or its options. pg_ctlcluster passes over
// one that it cannot open, and the server then comes back without them.
func (s *nextStart) checkDebianFile(path string) {
	content, err := s.files.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || !s.checkDebianGrammar(path, content) {
		return
	}
	if _, err := pgconf.Load(s.files, path, ""); err != nil {
		s.cannotTell(fmt.Sprintf("what %s gives it (%v)", path, err))
	}
}

func (s *nextStart) checkDebianGrammar(path string, content []byte) (accepted bool) {
	number := 0
	for line := range strings.Lines(string(content)) {
		number++
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !debianLine.MatchString(line) {
			s.fail("pg_ctlcluster rejects line %d of %s: write it as name = 'value'", number, path)
			return false
		}
	}
	return true
}

// judgedByPgCtl are the options whose value pg_ctl looks at. Any other value may be a free-form one for the server.
var judgedByPgCtl = []string{"--mode", "--pgdata", "--timeout"}

// checkPgCtlOptions lets pg_ctl judge its options, with the one action that changes nothing.
func (s *nextStart) checkPgCtlOptions(ctx context.Context, path string) {
	conf, _ := pgconf.Load(s.files, path, "")
	options := strings.Fields(conf.Value("pg_ctl_options", ""))
	if len(options) == 0 {
		return
	}
	for at, option := range options {
		if name, _, assigns := strings.Cut(option, "="); assigns && !slices.Contains(judgedByPgCtl, name) {
			options[at] = name + "=x"
		}
	}
	const wrongUsage = 1
	_, err := s.host.Run.Run(ctx, s.Command("pg_ctl", append([]string{"status", "-D", s.DataDir}, options...)...))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == wrongUsage {
		s.fail("pg_ctl rejects the pg_ctl_options in %s", path)
	}
}
