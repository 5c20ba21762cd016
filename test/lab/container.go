package lab

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pghuge/pghuge/test/rig"
)

//go:embed container/*.sh
var containerScripts embed.FS

// Lines that container/run.sh prints.
const (
	containerHasPool = "lab: the container has the pool"
	containerEnded   = "lab: the container has ended"
)

// Container is one test's private copy of the guest's system, with real systemd on the host's kernel.
// Its huge page pool is the host's. It can change no other setting of the kernel, and its cgroups have no controllers.
type Container struct {
	*Machine
	tree image
	// dir is shared with the container, as /run/lab.
	dir     string
	sandbox *process
	// lifeline is the sandbox's standard input. The container ends when it is closed.
	lifeline io.Closer
	console  *os.File
	shell    *shell
}

// StartContainer returns a running container with an empty pool, which is destroyed when the test ends.
// It first waits for its turn with the pool, so a test must not start a second.
func StartContainer(t testing.TB) *Container {
	t.Helper()
	c := &Container{}
	c.Machine = &Machine{t: t, shell: func() *shell { return c.shell }}
	c.must(checkHost("systemd-nspawn"))
	cache, err := cacheDir()
	c.must(err)
	c.tree, err = ensureTree(cache, t.Logf)
	c.must(err)

	c.must(c.launch())
	t.Cleanup(c.destroy)
	began := time.Now()
	for !strings.Contains(c.consoleText(), containerHasPool) {
		c.must(c.checkAlive())
		time.Sleep(20 * time.Millisecond)
	}
	t.Logf("waited %s for the pool", since(began))

	began = time.Now()
	c.must(c.awaitBoot())
	t.Logf("container booted in %s", since(began))
	return c
}

// launch starts container/run.sh in a sandbox.
func (c *Container) launch() error {
	scripts, err := readScripts(containerScripts, "container/*")
	if err != nil {
		return err
	}
	// t.TempDir can be too long for the path of a socket.
	if c.dir, err = os.MkdirTemp("", "pghuge-container-"); err != nil {
		return err
	}
	if err := writeScripts(c.dir, scripts); err != nil {
		return err
	}
	if c.console, err = os.Create(filepath.Join(c.dir, consoleFile)); err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(rig.Repo(), "scripts/sandbox.sh"),
		"bash", filepath.Join(c.dir, "run.sh"), c.tree.path("rootfs"), c.dir)
	cmd.Dir = "/"
	cmd.Stdout = c.console
	cmd.Stderr = c.console
	// The sandbox has to clean up, so it must outlast a signal to the test's process group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if c.lifeline, err = cmd.StdinPipe(); err != nil {
		return err
	}
	c.sandbox, err = startProcess(cmd)
	return err
}

func (c *Container) socket() string { return filepath.Join(c.dir, "ssh") }

func (c *Container) awaitBoot() error {
	var conn net.Conn
	err := poll("sshd", bootTimeout, func() (bool, error) {
		var refused error
		conn, refused = net.Dial("unix", c.socket())
		return refused == nil, c.checkAlive()
	})
	if err != nil {
		return err
	}
	if c.shell, err = logIn(c.tree, conn); err != nil {
		return err
	}
	return c.shell.awaitSystemd()
}

func (c *Container) checkAlive() error {
	select {
	case <-c.sandbox.exited:
		return fmt.Errorf("the container's sandbox has exited (%s)", c.sandbox.cmd.ProcessState)
	default:
	}
	if strings.Contains(c.consoleText(), containerEnded) {
		return errors.New("systemd-nspawn has exited")
	}
	return nil
}

// Reboot lets systemd stop everything, empties the pool, and waits until a new systemd has finished starting up.
// That shows the order of units at a boot. For the kernel's part, use a [VM].
func (c *Container) Reboot() {
	c.t.Helper()
	began := time.Now()
	c.must(os.Remove(c.socket()))
	c.must(c.shell.beginShutdown("reboot.target"))
	c.hangUp()
	c.must(c.awaitBoot())
	c.t.Logf("container rebooted in %s", since(began))
}

// SSH returns an endpoint that lasts until the test ends.
func (c *Container) SSH() Endpoint {
	c.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	c.must(err)
	c.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client, c.socket())
		}
	}()
	return Endpoint{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, KeyPath: c.tree.path(clientKeyFile)}
}

// forward joins a client to a socket until that hangs up. The client reports any failure.
func forward(client net.Conn, socket string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (c *Container) destroy() {
	if c.t.Failed() && c.shell != nil {
		journal, _ := c.shell.exec("journalctl --lines 80", nil) // it may be gone
		c.t.Logf("journal:\n%s", journal.Stdout)
	}
	c.hangUp()
	_ = c.lifeline.Close() // closed already if the sandbox has exited
	if err := errors.Join(c.sandbox.wait(), os.RemoveAll(c.dir)); err != nil {
		c.t.Errorf("cannot clean up after the container: %v", err)
	}
	if c.t.Failed() {
		c.t.Logf("console:\n%s", tail(c.consoleText()))
	}
	_ = c.console.Close()
}

func (c *Container) hangUp() {
	if c.shell != nil {
		c.shell.close()
		c.shell = nil
	}
}

// consoleText reads through the open file, since the sandbox removes it at its end.
func (c *Container) consoleText() string {
	text, _ := io.ReadAll(io.NewSectionReader(c.console, 0, 1<<30))
	return string(text)
}
