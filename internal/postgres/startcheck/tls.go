package startcheck

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
)

// tlsFiles lists the TLS files in use, with absolute paths.
func (s *nextStart) tlsFiles() (files []pgconf.Setting) {
	if !s.Config.Bool("ssl", false) {
		return nil
	}
	for _, file := range []pgconf.Setting{
		{Name: "ssl_cert_file", Value: "server.crt"}, {Name: "ssl_key_file", Value: "server.key"},
		{Name: "ssl_ca_file"}, {Name: "ssl_crl_file"}, {Name: "ssl_crl_dir"}, {Name: "ssl_dh_params_file"},
	} {
		if path := s.Config.Value(file.Name, file.Value); path != "" {
			files = append(files, pgconf.Setting{Name: file.Name, Value: cluster.InDir(s.DataDir, path)})
		}
	}
	return files
}

var encryptedPEM = regexp.MustCompile(`(?m)^(-----BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED)`)

// encryptedKey is the path of the TLS key if that is in use and needs a passphrase, or else "".
func (s *nextStart) encryptedKey() string {
	path := cluster.InDir(s.DataDir, s.Config.Value("ssl_key_file", "server.key"))
	if s.Config.Bool("ssl", false) && len(s.hosts.keys) == 0 && encryptedPEM.MatchString(s.files.Text(path)) {
		return path
	}
	return ""
}

// trialTLS is the trial's TLS settings. It never runs the passphrase command, which may ask a person.
func (s *nextStart) trialTLS() []string {
	if s.encryptedKey() != "" || s.hosts.untried != "" {
		return []string{"ssl=off"}
	}
	settings := []string{"ssl_passphrase_command="}
	if len(s.hosts.configs) > 0 {
		settings = append(settings, "hosts_file="+s.hosts.configs[0])
	}
	for _, file := range s.tlsFiles() {
		settings = append(settings, file.Name+"="+file.Value)
	}
	return settings
}

// A library can supply the passphrase, and only its name hints at that.
var passphraseLibrary = regexp.MustCompile(`(?i)passphrase|ssl|tls|key|vault|secret`)

// checkTLSKey covers an encrypted key, which the trial has to keep away from.
func (s *nextStart) checkTLSKey(context.Context) {
	key := s.encryptedKey()
	if key == "" {
		return
	}
	for _, file := range s.tlsFiles() {
		s.need(file.Name, file.Value, unix.R_OK)
	}
	s.checkKeyMode(key)

	// A command can hold the passphrase, so no message quotes it.
	words := s.plainWords("ssl_passphrase_command")
	const needs = "the TLS key %s needs a passphrase, and ssl_passphrase_command "
	switch {
	case passphraseLibrary.MatchString(s.Config.Value("shared_preload_libraries", "")):
		s.cannotCheck("the passphrase of its TLS key")
	case strings.TrimSpace(s.Config.Value("ssl_passphrase_command", "")) == "":
		s.fail(needs+"is not set: set it, or decrypt the key", key)
	case len(words) > 0 && s.lacks(words[0], unix.X_OK):
		s.fail(needs+"names a program that %s cannot run", key, s.Owner.Name)
	case len(words) == 2 && filepath.Base(words[0]) == "cat" && s.lacks(words[1], unix.R_OK):
		s.fail(needs+"names a file that %s cannot read", key, s.Owner.Name)
	default:
		s.cannotCheck("the passphrase of its TLS key")
	}
}

func (s *nextStart) checkKeyMode(key string) {
	if info, err := s.files.Stat(key); err == nil {
		uid := safefile.Owner(info)
		mode := info.Mode().Perm()
		owners := uid == s.Owner.UID && mode&0o077 == 0
		roots := uid == 0 && mode&0o037 == 0
		if !owners && !roots {
			s.fail("the TLS key %s has mode %04o and uid %d, and must be %s's with at most 0600, or root's with 0640",
				key, mode, uid, s.Owner.Name)
		}
	}
}
