package startcheck

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/firewall"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
	"github.com/pghuge/pghuge/internal/proc"
)

func (s *nextStart) port() int {
	fallback := int64(5432)
	if n := parse.Int(proc.Env(s.Env).Get("PGPORT")); n != 0 {
		fallback = n
	}
	// A build can have a default of its own. Patroni always names the port.
	runsOnAnother := s.Server != nil && s.Server.Port != 0 && int64(s.Server.Port) != fallback
	if runsOnAnother && s.Patroni == nil {
		return int(s.Config.Exact("port", fallback))
	}
	return int(s.Config.Int("port", fallback))
}

func (s *nextStart) addresses() []string {
	return pgconf.SplitList(s.Config.Value("listen_addresses", "localhost"))
}

// socketDirs is unix_socket_directories. Its default depends on the build, so only a running server shows that.
func (s *nextStart) socketDirs() []string {
	var fallback string
	if s.Server != nil && filepath.IsAbs(s.Server.Socket) {
		fallback = s.Server.Socket
	}
	return pgconf.SplitList(s.Config.Value("unix_socket_directories", fallback))
}

func isAbstract(socketDir string) bool { return strings.HasPrefix(socketDir, "@") }

// checkAddresses finds a pending port or list of addresses of which none can be bound.
func (s *nextStart) checkAddresses(ctx context.Context) {
	s.checkList("listen_addresses")
	if s.Server == nil || s.Server.Port == 0 || len(s.addresses()) == 0 {
		return
	}
	port := s.port()
	lowest := int(parse.Int(s.host.Root.Text("/proc/sys/net/ipv4/ip_unprivileged_port_start")))
	switch capable := s.StartsByUnit() && s.UnitFile.Value("AmbientCapabilities") != ""; {
	case port == s.Server.Port:
		port = 0 // the server has it, so only the address is in question
	case port < lowest && s.Server.Port >= lowest && !capable:
		s.fail("%s is below %d, so only root may listen on it", s.setting("port", port), lowest)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var err error
	for _, address := range s.addresses() {
		var listener net.Listener
		hostPort := net.JoinHostPort(strings.TrimPrefix(address, "*"), strconv.Itoa(port))
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", hostPort); err == nil {
			_ = listener.Close()
			return
		}
		if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) && !s.isUnknownHost(ctx, err) {
			s.cannotCheck("listen_addresses")
			return
		}
	}
	s.fail("listen_addresses and port: %w", err)
}

// checkFirewall finds out whether TCP clients can be made to wait for the start.
func (s *nextStart) checkFirewall(context.Context) {
	if s.Server != nil && len(s.addresses()) > 0 {
		s.found.FirewallErr = firewall.Check(s.host.Root)
	}
}

// isUnknownHost confirms a failed lookup with the C library, which has more sources than a static binary.
func (s *nextStart) isUnknownHost(ctx context.Context, err error) bool {
	lookup, ok := errors.AsType[*net.DNSError](err)
	if !ok || !lookup.IsNotFound {
		return false
	}
	const notFound = 2
	_, err = s.host.Run.Run(ctx, command.Spec{Args: []string{"getent", "ahosts", "--", lookup.Name}, User: &s.Owner})
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == notFound
}

func (s *nextStart) checkList(name string) {
	if value := s.Config.Value(name, ""); strings.TrimSpace(value) != "" && pgconf.SplitList(value) == nil {
		s.fail("%s is not a valid list", s.setting(name, "'"+value+"'"))
	}
}

// checkSockets covers the Unix sockets. A lock file that cannot be made is fatal in any one of the directories.
func (s *nextStart) checkSockets(context.Context) {
	s.checkList("unix_socket_directories")
	// pg_ctlcluster puts a directory of its own in place of none.
	isEmpty := func(name string) bool { return strings.TrimSpace(s.Config.Value(name, "unset")) == "" }
	if isEmpty("unix_socket_directories") && isEmpty("listen_addresses") && !s.StartsByDebian() {
		s.fail("listen_addresses and unix_socket_directories are both empty")
	}
	dirs := s.socketDirs()
	name := fmt.Sprint(".s.PGSQL.", s.port())
	tooLong := func(dir string) bool { return len(filepath.Join(dir, name)) >= len(unix.RawSockaddrUnix{}.Path) }
	usable := slices.DeleteFunc(slices.Clone(dirs), tooLong)
	if len(dirs) > 0 && len(usable) == 0 {
		s.fail("unix_socket_directories: the socket %s has a path of over 107 bytes", filepath.Join(dirs[0], name))
	}
	for _, dir := range slices.DeleteFunc(usable, isAbstract) {
		path := cluster.InDir(s.DataDir, dir)
		if !s.files.Exists(path) && s.launcherCreates(path, dir == dirs[0]) {
			continue
		}
		// A cluster that is only started by hand may take turns on a port with another.
		if s.need("unix_socket_directories", path, unix.W_OK|unix.X_OK) && (s.Server != nil || s.AtBoot) {
			s.checkSocketLock(filepath.Join(path, name+".lock"))
		}
	}
}

// launcherCreates reports whether a missing socket directory can be expected to be there at the start.
func (s *nextStart) launcherCreates(dir string, first bool) bool {
	inRun := strings.TrimPrefix(dir, "/var")
	switch {
	case s.unitMayCreate(dir):
		return true
	case s.StartsByDebian():
		asRoot := s.StartsByUnit() || s.Server == nil
		own := inRun == "/run/postgresql" || first && filepath.Dir(inRun) == "/run/postgresql"
		byRoot := asRoot && own
		return byRoot || first && s.canCreate(dir)
	}
	// tmpfiles.d does that at boot, and a supervisor's script may at each start.
	startedByOthers := s.Server == nil || !s.StartsByPgCtl() && !s.StartsByUnit()
	return strings.HasPrefix(inRun, "/run/") && startedByOthers
}

// checkSocketLock finds a socket that is another server's. A lock file begins as postmaster.pid does.
func (s *nextStart) checkSocketLock(path string) {
	pid, rest, _ := strings.Cut(s.files.Text(path), "\n")
	dataDir, _, _ := strings.Cut(rest, "\n")
	holder := int(parse.Int(pid))
	if resolved, _ := s.files.Resolve(dataDir); resolved == s.DataDir || s.Server != nil && holder == s.Server.PID {
		return
	}
	// The server takes any process of its own user for the holder, and the lock of any other for a stale one.
	_, isServer := postmaster.Read(s.host.Host, holder)
	if uid, exists := proc.Of(s.host.Root, holder).Owner(); exists && (isServer || uid == s.Owner.UID) {
		s.fail("%s is in use: process %d holds %s", s.setting("port", s.port()), holder, path)
	}
}
