package pgbouncer

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/proc"
)

// shortestHold is the least that a Limit must allow for a restart to fit in it.
const shortestHold = 2 * time.Second

// Limit is a timeout of one database or user that counts the time for which a client is held.
// The console neither shows nor sets it, so the hold has to fit in it. The zero value is no limit.
type Limit struct {
	Process Process
	// Setting is its name, and Entry that of its database or user.
	Setting, Entry string
	Timeout        time.Duration
}

func (l Limit) String() string {
	return fmt.Sprintf("%s of %q in %s is %s", l.Setting, l.Entry, l.Process, l.Timeout)
}

// TooShort reports whether even a restart that waits for nothing could outlast the limit.
func (l Limit) TooShort() bool { return l.Timeout > 0 && l.Timeout < shortestHold }

// Fit shortens a drain so that most of the limit is left for the restart.
func (l Limit) Fit(drain time.Duration) time.Duration {
	if l.Timeout == 0 {
		return drain
	}
	return min(drain, (l.Timeout / 3).Round(100*time.Millisecond))
}

func (l Limit) shorter(other Limit) Limit {
	if other.Timeout > 0 && (l.Timeout == 0 || other.Timeout < l.Timeout) {
		return other
	}
	return l
}

// Limit is the shortest that applies to the hold.
func (h *Hold) Limit() (shortest Limit) {
	for _, p := range h.poolers {
		shortest = shortest.shorter(p.limit)
	}
	return shortest
}

var (
	entryLine = regexp.MustCompile(`^(?:'([^']+)'|([\w.*-]+))\s*=(.*)$`)
	// entryPair matches every pair, so that none is found inside the quotes of another.
	entryPair = regexp.MustCompile(`(\w+)\s*=\s*(?:'((?:[^']|'')*)'|(\S*))`)
)

// readLimit finds the shortest timeout in the entries of the configuration file that apply to the paused databases.
func (p *pooler) readLimit(ctx context.Context) (shortest Limit, err error) {
	pools, err := p.console.show(ctx, "POOLS")
	if err != nil {
		return Limit{}, err
	}
	ours := setOf(p.Databases)
	// A user who has no pool yet may come to any database.
	ourUsers := nameSet{}
	otherUsers := nameSet{}
	for _, r := range pools {
		if ours[r.database] {
			ourUsers[r.user] = true
		} else {
			otherUsers[r.user] = true
		}
	}

	section := ""
	named := nameSet{}
	var fallback Limit
	for _, line := range p.configLines(p.config["conffile"], new(0)) {
		if strings.HasPrefix(line, "[") {
			section, _, _ = strings.Cut(line[1:], "]")
		}
		if !strings.Contains(line, "=") {
			continue
		}
		name, limit := p.entryLimit(line)
		switch {
		case section == "databases" && name == "*":
			fallback = limit
		case section == "databases" && ours[name]:
			named[name] = true
			shortest = shortest.shorter(limit)
		case section == "users" && (ourUsers[name] || !otherUsers[name]):
			shortest = shortest.shorter(limit)
		}
	}
	if len(named) < len(ours) {
		shortest = shortest.shorter(fallback)
	}
	return shortest, nil
}

// entryLimit reads a line of [databases] or [users].
func (p *pooler) entryLimit(line string) (name string, shortest Limit) {
	entry := entryLine.FindStringSubmatch(line)
	if entry == nil {
		return "", Limit{}
	}
	name = entry[1] + entry[2]
	if !strings.Contains(line, "_timeout") {
		return name, Limit{}
	}
	for _, pair := range entryPair.FindAllStringSubmatch(entry[3], -1) {
		if setOf(waitLimits)[pair[1]] {
			seconds := int(min(amount(pair[2]+pair[3]), mostSeconds)) // PgBouncer drops a fraction here
			shortest = shortest.shorter(Limit{p.Process, pair[1], name, time.Duration(seconds) * time.Second})
		}
	}
	return name, shortest
}

// configLines reads a file and those that it includes, with the rights of PgBouncer's user.
// A file that cannot be read has no lines. filesRead ends includes that go in a circle.
func (p *pooler) configLines(path string, filesRead *int) (lines []string) {
	const mostFiles = 100
	*filesRead++
	if *filesRead > mostFiles {
		return nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(proc.Of(p.console.root, p.PID).Cwd(), path)
	}
	for line := range strings.Lines(p.console.root.As(&p.User).Text(path)) {
		line = strings.TrimSpace(line)
		if included, includes := strings.CutPrefix(line, "%include"); includes {
			lines = append(lines, p.configLines(strings.TrimSpace(included), filesRead)...)
		} else {
			lines = append(lines, line)
		}
	}
	return lines
}
