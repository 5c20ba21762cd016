// Package pgbouncer finds the databases of this host's PgBouncers that lead to a server, and pauses and resumes them.
package pgbouncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	// searchTimeout ends a search of a program that answers without end.
	searchTimeout = time.Minute
	// listAtOnce is how many databases of a fallback entry are named before a SHOW DATABASES.
	// PgBouncer takes the idle ones off that list three times a second.
	listAtOnce = 500
)

// Survey is what leads to one server.
type Survey struct {
	// Pauses leaves out the databases that someone else has paused.
	Pauses []Pause
	// Unreachable has an error for each PgBouncer that could not be asked, or cannot pause some of its databases.
	Unreachable []error
	// Held are the clients that will wait, and Cut those that keep a server connection, which the stop ends.
	Held, Cut []Group
	// Refilled are the databases whose own min_pool_size has them log in during a pause, which cannot be prevented.
	Refilled []Pause
	Limit    Limit
}

// Search says where to look.
type Search struct {
	Root safefile.Root
	// PIDs are the processes that are called pgbouncer.
	PIDs       []int
	Postmaster int
	// Databases are the server's own. A fallback entry, "*", lists one only while it is in use, unless it is named.
	Databases []string
}

// Look changes nothing, if no Databases are given.
func (s Search) Look(ctx context.Context) Survey {
	hold, unreachable := s.Open(ctx)
	defer hold.Close()
	survey := Survey{Pauses: hold.Pauses(), Unreachable: unreachable, Limit: hold.Limit()}
	var all []client
	for _, p := range hold.poolers {
		clients, err := p.clients(ctx)
		if err != nil {
			survey.Unreachable = append(survey.Unreachable, fmt.Errorf("%s does not list its clients: %w", p.Process, err))
		}
		all = append(all, clients...)
		if p.shared && len(p.refilled) > 0 {
			survey.Refilled = append(survey.Refilled, Pause{Process: p.Process, Databases: p.refilled})
		}
	}
	survey.Held = groups(all, client.isHeld)
	survey.Cut = groups(all, func(c client) bool { return c.keepsServer })
	return survey
}

// Open logs in to each PgBouncer that leads to the server, and pauses nothing yet.
func (s Search) Open(ctx context.Context) (hold *Hold, unreachable []error) {
	hold = &Hold{}
	if len(s.PIDs) == 0 {
		return hold, nil
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	all := proc.ReadSockets(s.Root)
	server, _ := all.ListenersOf(proc.Of(s.Root, s.Postmaster)) // nothing leads to a server that has ended
	poolers := make([]*pooler, len(s.PIDs))
	errs := make([]error, len(s.PIDs))
	var group sync.WaitGroup
	for i, pid := range s.PIDs {
		group.Go(func() { poolers[i], errs[i] = s.open(ctx, pid, all, server) })
	}
	group.Wait()
	for _, p := range poolers {
		if p != nil {
			hold.poolers = append(hold.poolers, p)
		}
	}
	return hold, slices.DeleteFunc(errs, isNil)
}

// open returns nil for a PgBouncer that has nothing to pause. One that can pause only some also has an error.
func (s Search) open(ctx context.Context, pid int, all proc.Sockets, server proc.Listeners) (*pooler, error) {
	process, err := s.identify(pid, all)
	p := newPooler(s.Root, Pause{Process: process})
	var tooLong []string
	if err == nil {
		tooLong, err = s.read(ctx, p, server)
	}
	if err != nil {
		p.close()
		if !process.Runs(s.Root) {
			return nil, nil
		}
		return nil, fmt.Errorf("%s cannot be reached: %w", process, err)
	}

	if tooLong != nil {
		err = fmt.Errorf("%s cannot be paused: its console takes a name of at most %d bytes, with the quotes",
			Pause{Process: process, Databases: tooLong}, maxArgumentBytes)
	}
	if p.Databases == nil {
		p.close()
		return nil, err
	}
	return p, err
}

// identify returns as much as is known of the process, also with an error.
func (s Search) identify(pid int, all proc.Sockets) (Process, error) {
	process := Process{PID: pid, Started: proc.Of(s.Root, pid).Identity()}
	user, alive := proc.Of(s.Root, pid).Status().User()
	if !alive {
		return process, errors.New("it has ended")
	}
	process.User = user
	own, err := all.ListenersOf(proc.Of(s.Root, pid))
	if err != nil {
		return process, errors.New("only root can see its sockets")
	}
	if len(own.Paths) == 0 {
		return process, errors.New("it has no Unix socket on this host")
	}
	process.Socket = own.Paths[0]
	return process, nil
}

// read fills in the databases of a PgBouncer that lead to the server and are not paused, and how it treats them.
// It returns those that the console cannot name.
func (s Search) read(ctx context.Context, p *pooler, server proc.Listeners) (tooLong []string, err error) {
	databases, err := s.databasesOf(ctx, p, server)
	if err != nil || len(databases) == 0 {
		return nil, err
	}
	settings, err := p.console.show(ctx, "CONFIG")
	if err != nil {
		return nil, err
	}
	p.config = configOf(settings)
	p.forcedUsers = map[string]string{}
	var names []string
	for _, r := range databases {
		names = append(names, r.name)
		p.forcedUsers[r.name] = r.forcedUser
		if r.minPoolSize > 0 && r.minPoolSize != number(p.config[minPoolSize]) {
			p.refilled = append(p.refilled, r.name)
		}
	}
	p.Databases, tooLong = splitByCanBeNamed(names)
	p.limit, err = p.readLimit(ctx)
	return tooLong, err
}

// databasesOf lists the databases of a PgBouncer that lead to the server and are not paused.
func (s Search) databasesOf(ctx context.Context, p *pooler, server proc.Listeners) ([]row, error) {
	if err := p.console.connect(ctx); err != nil {
		return nil, err
	}
	rows, err := p.console.show(ctx, "DATABASES")
	if err != nil {
		return nil, err
	}
	p.routes = routes{
		files: s.Root.As(&p.User), server: server, socketDir: filepath.Dir(p.Socket), known: map[target]bool{},
	}
	_, unlisted := namesOf(rows).split(s.Databases)
	fallback, elsewhere, err := listFallback(ctx, p.console, slices.Clone(unlisted), p.routes)
	if err != nil {
		return nil, err
	}
	all := slices.DeleteFunc(slices.Concat(rows, fallback), func(r row) bool { return r.name == adminDatabase })
	ours := p.routes.toServer(ctx, all)
	p.askedFallback = slices.ContainsFunc(unlisted, func(name string) bool { return name != "*" && canBeNamed(name) })
	p.shared = elsewhere || len(ours) < len(all)
	return slices.DeleteFunc(ours, func(r row) bool { return r.paused }), nil
}

// listFallback returns the rows that a fallback entry has for some names, unless it leads elsewhere.
func listFallback(ctx context.Context, c *console, names []string, routes routes) (found []row, elsewhere bool, err error) {
	// The name "*" is that of the entry itself.
	names = slices.DeleteFunc(names, func(name string) bool { return name == "*" })
	names, tooLong := splitByCanBeNamed(names)

	// The first round asks for one name, which shows whether there is such an entry and where it leads.
	for count := 1; len(names) > 0; count = listAtOnce {
		asked := names[:min(count, len(names))]
		// To a database that has no connections, RECONNECT does nothing but list it.
		replies, err := c.runEach(ctx, "RECONNECT", asked)
		if err != nil {
			return nil, false, err
		}
		if replies[0].noSuchDatabase() {
			return found, false, nil
		}
		if replies[0].refusal != "" {
			return nil, false, errors.New("it refuses RECONNECT: " + replies[0].refusal)
		}
		rows, err := c.show(ctx, "DATABASES")
		if err != nil {
			return nil, false, err
		}
		wanted := setOf(asked)
		rows = slices.DeleteFunc(rows, func(r row) bool { return !wanted[r.name] })
		if len(rows) > 0 && len(routes.toServer(ctx, rows)) == 0 {
			return found, true, nil
		}
		found = append(found, rows...)
		_, names = namesOf(rows).split(names)
	}
	if found != nil {
		for _, name := range tooLong {
			found = append(found, row{name: name, host: found[0].host, port: found[0].port})
		}
	}
	return found, false, nil
}

func namesOf(databases []row) nameSet {
	names := nameSet{}
	for _, r := range databases {
		names[r.name] = true
	}
	return names
}

// target is where an entry of [databases] leads. It can have several hosts, with commas between.
type target struct{ hosts, port string }

// routes knows which targets of one PgBouncer are the server.
type routes struct {
	files  safefile.Root
	server proc.Listeners
	// socketDir is where PgBouncer looks for the server's socket if an entry has no host.
	socketDir string
	known     map[target]bool
}

// toServer picks the databases of whose hosts one is the server.
func (r routes) toServer(ctx context.Context, databases []row) (picked []row) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for _, database := range databases {
		t := target{hosts: cmp.Or(database.host, r.socketDir), port: database.port}
		if _, asked := r.known[t]; !asked {
			r.known[t] = slices.ContainsFunc(strings.Split(t.hosts, ","), func(host string) bool {
				return r.server.ReachedBy(ctx, r.files, strings.TrimSpace(host), t.port)
			})
		}
		if r.known[t] {
			picked = append(picked, database)
		}
	}
	return picked
}
