package postgres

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

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
)

func (s *nextStart) port() int {
	fallback := int64(5432)
	if n := atoi(process{env: s.Env}.getenv("PGPORT")); n != 0 {
		fallback = n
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
	lowest := int(atoi(s.host.Root.Text("/proc/sys/net/ipv4/ip_unprivileged_port_start")))
	switch capable := s.byUnit() && s.unit.Value("AmbientCapabilities") != ""; {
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
	if isEmpty("unix_socket_directories") && isEmpty("listen_addresses") && !s.byDebian() {
		s.fail("listen_addresses and unix_socket_directories are both empty")
	}
	dirs, name := s.socketDirs(), fmt.Sprint(".s.PGSQL.", s.port())
	tooLong := func(dir string) bool { return len(filepath.Join(dir, name)) >= len(unix.RawSockaddrUnix{}.Path) }
	usable := slices.DeleteFunc(slices.Clone(dirs), tooLong)
	if len(dirs) > 0 && len(usable) == 0 {
		s.fail("unix_socket_directories: the socket %s has a path of over 107 bytes", filepath.Join(dirs[0], name))
	}
	for _, dir := range slices.DeleteFunc(usable, isAbstract) {
		path := inDir(s.DataDir, dir)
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
	case s.byDebian():
		asRoot := s.byUnit() || s.Server == nil
		own := inRun == "/run/postgresql" || first && filepath.Dir(inRun) == "/run/postgresql"
		return asRoot && own || first && s.canCreate(dir)
	}
	// tmpfiles.d does that at boot, and a supervisor's script may at each start.
	return strings.HasPrefix(inRun, "/run/") && (s.Server == nil || !s.byPgCtl() && !s.byUnit())
}

// checkSocketLock finds a socket that is another server's. A lock file begins as postmaster.pid does.
func (s *nextStart) checkSocketLock(path string) {
	pid, rest, _ := strings.Cut(s.files.Text(path), "\n")
	dataDir, _, _ := strings.Cut(rest, "\n")
	holder := int(atoi(pid))
	if resolved, _ := s.files.Resolve(dataDir); resolved == s.DataDir || s.Server != nil && holder == s.Server.PID {
		return
	}
	// The server takes any process of its own user for the holder, and the lock of any other for a stale one.
	_, isServer := s.host.postmaster(holder)
	if info, err := s.host.Root.Stat(procPath(holder, "")); err == nil && (isServer || safefile.Owner(info) == s.Owner.UID) {
		s.fail("%s is in use: process %d holds %s", s.setting("port", s.port()), holder, path)
	}
}
