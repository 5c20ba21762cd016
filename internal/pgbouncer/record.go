package pgbouncer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

// Process is one PgBouncer. Those that share a port are several.
type Process struct {
	PID int `json:"pid"`
	// Started tells it from a later process with the same number, which has none of its pauses.
	Started string        `json:"started"`
	User    safefile.User `json:"user"`
	Socket  string        `json:"socket"`
}

func (p Process) String() string { return fmt.Sprintf("PgBouncer (pid %d)", p.PID) }

// Runs reports whether the process is still there.
func (p Process) Runs(root safefile.Root) bool {
	return p.Started != "" && proc.Of(root, p.PID).Identity() == p.Started
}

// ProcessName is what the kernel calls a PgBouncer.
const ProcessName = "pgbouncer"

func isPgBouncer(root safefile.Root, pid int) bool { return proc.Of(root, pid).Name() == ProcessName }

// Pause is the databases of one PgBouncer that pghuge pauses.
type Pause struct {
	Process
	Databases []string `json:"databases"`
	// Whole adds a PAUSE without a name, in a PgBouncer that leads to no other server. Only that stops all logins.
	Whole    bool      `json:"whole,omitempty"`
	Settings []Setting `json:"settings,omitempty"`
}

// Holds reports whether clients are paused. If not, only settings are left.
func (p Pause) Holds() bool { return len(p.Databases) > 0 || p.Whole }

func (p Pause) lifted() bool { return !p.Holds() && len(p.Settings) == 0 }

// Commands are those that undo, on PgBouncer's console, all but the pauses of the single databases.
func (p Pause) Commands() (commands []string) {
	if p.Whole {
		commands = append(commands, "RESUME;")
	}
	for _, s := range p.Settings {
		commands = append(commands, fmt.Sprintf("SET %s = '%s';", s.Name, s.Was))
	}
	return commands
}

func (p Pause) String() string {
	if len(p.Databases) == 0 {
		return p.Process.String()
	}
	const most = 10
	names := strings.Join(p.Databases[:min(len(p.Databases), most)], ", ")
	if len(p.Databases) > most {
		names += fmt.Sprintf(" and %d more", len(p.Databases)-most)
	}
	return fmt.Sprintf("%s in %s", names, p.Process)
}

// nameSet is a set of databases.
type nameSet map[string]bool

func setOf(names []string) nameSet {
	set := make(nameSet, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// split parts names into those that are in the set and the others.
func (s nameSet) split(names []string) (in, out []string) {
	for _, name := range names {
		if s[name] {
			in = append(in, name)
		} else {
			out = append(out, name)
		}
	}
	return in, out
}

// first reorders names so that those in the set come first.
func (s nameSet) first(names []string) []string { return slices.Concat(s.split(names)) }
