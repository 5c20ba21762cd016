package lab

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// Result is how a script ended.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status, or 128 plus the number of the signal that killed the script.
	Code int
}

// shell is a root ssh connection to a guest. It is kept, as a login takes the guest a while.
type shell struct{ client *ssh.Client }

func dialShell(img image, port int) (*shell, error) {
	conn, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	return logIn(img, conn)
}

func logIn(img image, conn net.Conn) (*shell, error) {
	config, err := clientConfig(img)
	if err != nil {
		return nil, err
	}
	watchdog := time.AfterFunc(bootTimeout, func() { _ = conn.Close() })
	defer watchdog.Stop()
	client, channels, requests, err := ssh.NewClientConn(conn, "lab", config)
	if err != nil {
		return nil, fmt.Errorf("cannot log in to the guest: %w", err)
	}
	return &shell{ssh.NewClient(client, channels, requests)}, nil
}

func clientConfig(img image) (*ssh.ClientConfig, error) {
	client, err := readKey(img.path(clientKeyFile))
	if err != nil {
		return nil, err
	}
	host, err := readKey(img.path(hostKeyFile))
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		Config:          ssh.Config{Ciphers: []string{ssh.CipherChaCha20Poly1305}},
		User:            "root",
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(client)},
		HostKeyCallback: ssh.FixedHostKey(host.PublicKey()),
	}, nil
}

func readKey(path string) (ssh.Signer, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKey(pem)
}

// exec runs a command line in root's login shell. The error is for a command that did not end.
func (s *shell) exec(command string, stdin io.Reader) (Result, error) {
	// Closing the connection is the only way to stop waiting for a guest that hangs.
	watchdog := time.AfterFunc(commandTimeout, s.close)
	defer watchdog.Stop()

	session, err := s.client.NewSession()
	if err != nil {
		return Result{}, fmt.Errorf("lost the connection to the guest: %w", err)
	}
	defer func() { _ = session.Close() }() // reports EOF after every normal end

	var stdout, stderr strings.Builder
	session.Stdin, session.Stdout, session.Stderr = stdin, &stdout, &stderr
	err = session.Run(command)
	result := Result{Stdout: stdout.String(), Stderr: stderr.String()}

	var exit *ssh.ExitError
	switch {
	case err == nil:
	case errors.As(err, &exit):
		result.Code = exit.ExitStatus()
	case !watchdog.Stop():
		return result, fmt.Errorf("still running after %s", commandTimeout)
	default:
		return result, fmt.Errorf("lost the connection to the guest: %w", err)
	}
	return result, nil
}

// output is exec for a command that must succeed.
func (s *shell) output(command string, stdin io.Reader) (string, error) {
	result, err := s.exec(command, stdin)
	if err == nil && result.Code != 0 {
		err = fmt.Errorf("exit status %d: %s", result.Code, strings.TrimSpace(result.Stderr))
	}
	return result.Stdout, err
}

// awaitSystemd waits until systemd has finished starting up.
func (s *shell) awaitSystemd() error {
	result, err := s.exec("systemctl is-system-running --wait", nil)
	if err != nil {
		return fmt.Errorf("cannot wait for systemd: %w", err)
	}
	// A failed unit is for the test to judge: it may be the very thing under test.
	if state := strings.TrimSpace(result.Stdout); state != "running" && state != "degraded" {
		return fmt.Errorf("systemd is %q after the boot: %s", state, result.Stderr)
	}
	return nil
}

func (s *shell) beginShutdown(target string) error {
	// The shutdown may take the connection or the command with it, so only a refusal is a failure.
	result, _ := s.exec("systemctl start --no-block --job-mode=replace-irreversibly "+target, nil)
	if result.Code > 0 && result.Code < 128 {
		return fmt.Errorf("cannot shut the guest down: %s", result.Stderr)
	}
	return nil
}

func (s *shell) close() {
	_ = s.client.Close() // the guest may be gone already
}

// bash returns the command line for a script, with the locale that a login would set.
func bash(script string) string {
	return "LANG=C.UTF-8 exec bash -euo pipefail -c " + quote(script)
}

func quote(word string) string {
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
