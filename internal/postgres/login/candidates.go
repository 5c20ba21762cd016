package login

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgpassfile"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/hba"
	"github.com/pghuge/pghuge/internal/postgres/sql"
	"github.com/pghuge/pghuge/internal/safefile"
)

// candidates lists the routes to try, the likeliest first.
func candidates(ctx context.Context, h machine.Host, c *cluster.Cluster, given cluster.Route) (routes []cluster.Route) {
	files := h.Files(c.Instance)
	home := h.Home(ctx, c.Owner)
	hbaPath, identPath := c.AuthFilePaths()
	namedDatabases, namedRoles := hba.Read(files, hbaPath, c.Version).Rules().Names()
	maps := hba.Read(files, identPath, c.Version).Maps()
	passwords := inPassfile(files, home, c.Server.Port)

	users := []string{given.User}
	if given.User == "" {
		certified := certifiedName(files, home)
		users = distinct([]string{c.Owner.Name}, maps.RolesOf(c.Owner.Name), passwords.users,
			[]string{bootstrapSuperuser(files, c.DataDir), certified}, maps.RolesOf(certified), namedRoles)
	}
	databases := []string{given.Database}
	if given.Database == "" {
		databases = distinct([]string{sql.DefaultDatabase}, passwords.databases, []string{template}, namedDatabases)
	}
	// pg_hba.conf may name hundreds of either. Each socket and each role is to have a try before the tries are used up.
	sockets := sockets(files, c, passwords.hosts)
	for _, database := range databases {
		for _, socket := range sockets {
			for _, user := range users[:min(len(users), mostTries/4)] {
				routes = append(routes, cluster.Route{Socket: socket, User: user, Database: database})
			}
		}
	}
	return routes
}

// distinct joins lists, without empty names and repetitions.
func distinct(lists ...[]string) (names []string) {
	seen := map[string]bool{"": true}
	for _, list := range lists {
		for _, name := range list {
			if !seen[name] {
				names = append(names, name)
			}
			seen[name] = true
		}
	}
	return names
}

// sockets lists where this very postmaster listens: one socket directory, since pg_hba.conf treats all alike, and then
// its first address. passwordHosts are those for which the owner keeps a password.
func sockets(files safefile.Root, c *cluster.Cluster, passwordHosts []string) []string {
	const socketLine, addressLine = 4, 5
	lock := strings.Split(files.Text(filepath.Join(c.DataDir, "postmaster.pid")), "\n")
	if len(lock) <= addressLine {
		return nil
	}
	resolve := func(dir string) string {
		if dir == "" || strings.HasPrefix(dir, "@") || filepath.IsAbs(dir) {
			return dir
		}
		return filepath.Join(c.DataDir, dir)
	}
	found := []string{resolve(lock[socketLine])}
	for _, dir := range pgconf.SplitList(c.Config.Value("unix_socket_directories", "")) {
		// The setting may have been edited, so the socket's lock file has to name our postmaster.
		socketLock := filepath.Join(resolve(dir), fmt.Sprintf(".s.PGSQL.%d.lock", c.Server.Port))
		if strings.HasPrefix(files.Text(socketLock), fmt.Sprint(c.Server.PID, "\n")) {
			found = append(found, resolve(dir))
		}
	}
	address := lock[addressLine]
	if address == "*" || address == "0.0.0.0" {
		address = "localhost"
	}
	if address == "localhost" && slices.Contains(passwordHosts, "127.0.0.1") {
		address = "127.0.0.1"
	}
	// A cleaner of temporary files may have removed a socket.
	usable := slices.DeleteFunc(slices.Clone(found), func(dir string) bool {
		return !strings.HasPrefix(dir, "@") && !files.Exists(filepath.Join(dir, fmt.Sprint(".s.PGSQL.", c.Server.Port)))
	})
	withPassword := slices.DeleteFunc(slices.Clone(usable), func(dir string) bool { return !slices.Contains(passwordHosts, dir) })
	return distinct(slices.Concat(withPassword, usable, found)[:1], []string{address})
}

// passfile is what the owner keeps passwords for, on the server's port.
type passfile struct{ hosts, users, databases []string }

func inPassfile(files safefile.Root, home string, port int) (kept passfile) {
	if home == "" {
		return kept
	}
	passwords, err := pgpassfile.ParsePassfile(strings.NewReader(files.Text(filepath.Join(home, ".pgpass"))))
	if err != nil {
		return kept
	}
	for _, entry := range passwords.Entries {
		forThisPort := entry.Port == "*" || entry.Port == strconv.Itoa(port)
		if !forThisPort || entry.Database == "replication" {
			continue
		}
		kept.hosts = append(kept.hosts, entry.Hostname)
		if entry.Username != "*" {
			kept.users = append(kept.users, entry.Username)
		}
		if entry.Database != "*" {
			kept.databases = append(kept.databases, entry.Database)
		}
	}
	return kept
}

// certifiedName is the common name in the owner's client certificate, or "".
func certifiedName(files safefile.Root, home string) string {
	block, _ := pem.Decode([]byte(files.Text(filepath.Join(home, ".postgresql/postgresql.crt"))))
	if home == "" || block == nil {
		return ""
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return ""
	}
	return certificate.Subject.CommonName
}

// bootstrapSuperuser is the role that initdb made, or "". It has the OID 10, and its row in pg_authid begins with that,
// its name in 64 bytes, and rolsuper. The file has that number unless the catalog has been rewritten.
func bootstrapSuperuser(files safefile.Root, dataDir string) string {
	const oid, nameBytes = 10, 64
	catalog, _ := files.ReadFile(filepath.Join(dataDir, "global/1260"))
	// A page fills from its end, so a later version of the row comes first.
	for at := 0; at+4+nameBytes < len(catalog); at += 8 {
		row := catalog[at:]
		name := bytes.TrimRight(row[4:4+nameBytes], "\x00")
		isName := len(name) > 0 && !bytes.ContainsRune(name, 0)
		if binary.NativeEndian.Uint32(row) == oid && isName && row[4+nameBytes] == 1 {
			return string(name)
		}
	}
	return ""
}
