package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/size"
)

// Rehearsal is what a restart would run into, apart from memory.
type Rehearsal struct {
	// Faults would keep any start from working, with or without huge pages.
	Faults []error
	// Unchecked names what could stop a start and could not be looked at.
	Unchecked []string
	// PageSizeErr says why the binary rejects the wanted huge_page_size.
	PageSizeErr error
}

// Rehearse checks, beside the running server, whether it could be started again.
// pageSize is the huge_page_size that would be set, or 0.
func (h Host) Rehearse(ctx context.Context, c *Cluster, pageSize size.PageSize) (r Rehearsal) {
	if c.ConfigErr != nil || !canActAs(c.Owner) {
		return r
	}
	r.Faults = slices.DeleteFunc(append(h.pathFaults(c), h.trial(ctx, c), listenFault(ctx, c)), func(err error) bool { return err == nil })
	r.Faults = append(r.Faults, h.overrideFaults(ctx, c)...)
	if pageSize != 0 {
		_, r.PageSizeErr = h.Show(ctx, c.Instance, "huge_page_size", "-c", "huge_page_size="+pageSize.String())
	}
	return r
}

// trial lets a small postmaster go as far as it can without data: through the TLS files
// and pg_hba.conf, to the point where it finds no WAL. That needs no SQL login.
func (h Host) trial(ctx context.Context, c *Cluster) error {
	beside := c.Home
	if c.Debian != "" {
		beside = filepath.Dir(c.ConfigFile)
	}
	settings := []string{
		"huge_pages=off", "shared_buffers=1MB", "wal_buffers=64kB", "max_locks_per_transaction=10", "track_activity_query_size=100",
		// The measurement has loaded the libraries, and here they could start workers.
		"shared_preload_libraries=", "log_min_messages=warning",
		"hba_file=" + inDir(c.DataDir, c.Config.Value("hba_file", filepath.Join(beside, "pg_hba.conf"))),
		"ident_file=" + inDir(c.DataDir, c.Config.Value("ident_file", filepath.Join(beside, "pg_ident.conf"))),
	}
	if c.Version >= 14 {
		settings = append(settings, "min_dynamic_shared_memory=0")
	}
	for _, file := range tlsFiles(c) {
		settings = append(settings, file.Name+"="+file.Value)
	}
	if c.Config.Value("ssl_passphrase_command", "") != "" || c.Config.Value("ssl_passphrase.passphrase", "") != "" {
		settings = append(settings, "ssl=off") // it might ask a person
	}
	log, err := h.inScratch(ctx, c, nil, settings)
	if strings.Contains(log, "startup process") || strings.Contains(log, `WAL directory "pg_wal"`) {
		return nil
	}
	return withComplaint(err, log)
}

// tlsFiles lists the TLS files in use, with absolute paths.
func tlsFiles(c *Cluster) (files []pgconf.Setting) {
	for _, s := range []pgconf.Setting{
		{Name: "ssl_cert_file", Value: "server.crt"}, {Name: "ssl_key_file", Value: "server.key"},
		{Name: "ssl_ca_file"}, {Name: "ssl_crl_file"}, {Name: "ssl_crl_dir"}, {Name: "ssl_dh_params_file"},
	} {
		if path := c.Config.Value(s.Name, s.Value); path != "" && c.Config.Bool("ssl", false) {
			files = append(files, pgconf.Setting{Name: s.Name, Value: inDir(c.DataDir, path)})
		}
	}
	return files
}

// pathFaults checks the places that the trial has to keep away from.
func (h Host) pathFaults(c *Cluster) (faults []error) {
	files := h.files(c.Instance)
	need := func(what, path string, mode uint32) {
		if err := files.Access(inDir(c.DataDir, path), mode); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", what, err))
		}
	}
	if info, err := files.Stat(c.DataDir); err == nil && info.Mode()&0o027 != 0 {
		faults = append(faults, fmt.Errorf("the data directory has mode %04o, where only 0700 and 0750 are accepted", info.Mode().Perm()))
	}
	if c.Config.Value("ssl_passphrase_command", "") != "" {
		for _, file := range tlsFiles(c) {
			need(file.Name, file.Value, unix.R_OK)
		}
	}
	for _, dir := range pgconf.SplitList(c.Config.Value("unix_socket_directories", "")) {
		// Launchers make the directories under /run themselves.
		if !strings.HasPrefix(dir, "@") && (c.Launcher == ByPgCtl && c.Server != nil || !strings.Contains(dir, "/run/")) {
			need("unix_socket_directories", dir, unix.W_OK)
		}
	}
	if c.Config.Bool("logging_collector", false) {
		dir := inDir(c.DataDir, c.Config.Value("log_directory", "log"))
		if _, err := files.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			dir = filepath.Dir(dir) // the server makes the last level
		}
		need("log_directory", dir, unix.W_OK)
	}
	if c.Launcher == ByPgCtl && c.Server != nil {
		need("pg_ctl", c.program("pg_ctl"), unix.X_OK)
	}
	return faults
}

// listenFault finds a pending port or list of addresses of which none can be bound.
func listenFault(ctx context.Context, c *Cluster) (fault error) {
	if c.Server == nil {
		return nil
	}
	port := c.Config.Int("port", 0)
	if int(port) == c.Server.Port {
		port = 0 // the server has it, so only the address is in question
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, address := range pgconf.SplitList(c.Config.Value("listen_addresses", "localhost")) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(strings.TrimPrefix(address, "*"), strconv.FormatInt(port, 10)))
		if err == nil {
			return listener.Close()
		}
		// We resolve names with fewer sources than the server, so only a failed bind is evidence.
		if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return nil
		}
		fault = fmt.Errorf("listen_addresses and port: %w", err)
	}
	return fault
}
