package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/window"
)

// keys maps each key of a table to the function that reads its value.
type keys map[string]func(value any) error

func into[T any](field *T, read func(any) (T, error)) func(any) error {
	return func(value any) (err error) {
		*field, err = read(value)
		return err
	}
}

func (p *Policy) keys() map[string]keys {
	return map[string]keys{
		"pool": {
			"page_size":          into(&p.PageSize, pageSize),
			"headroom":           p.readHeadroom,
			"other_users":        into(&p.OtherUsers, autoOrAmount),
			"on_demand":          into(&p.OnDemand, onDemand),
			"max_memory_percent": into(&p.MaxMemoryPercent, wholePercent),
			"min_free_memory":    into(&p.MinFreeMemory, amount),
			"on_shortfall":       into(&p.Degrade, either("fail", "degrade")),
		},
		"postgres": {
			"edit_config": into(&p.EditConfig, boolean),
			"edit_shared": into(&p.EditShared, boolean),
			"user":        into(&p.LoginUser, sqlName),
			"database":    into(&p.LoginDatabase, sqlName),
		},
		"boot": {"reserve": into(&p.Reserve, oneOf(ReserveAuto, ReserveSysctl, ReserveCmdline, ReserveNone))},
		"restart": {
			"mode":             into(&p.NeverRestart, either("auto", "never")),
			"timeout":          into(&p.Timeout, durationFrom(time.Second)),
			"when_busy":        into(&p.ProceedWhenBusy, either("wait", "proceed")),
			"window":           into(&p.Window, maintenanceWindow),
			"accept":           into(&p.Accept, accepted),
			"hold_connections": into(&p.NoConnectionHold, negated),
			"prewarm":          into(&p.NoPrewarm, negated),
			"before":           into(&p.Before, commandLine),
			"after":            into(&p.After, commandLine),
		},
		"pgbouncer": {"hold": into(&p.NoHold, negated), "drain_timeout": into(&p.Drain, durationFrom(time.Millisecond))},
		"patroni":   {"leader": into(&p.PatroniLeader, leaderChoice)},
		"repmgr":    {"restart": into(&p.PauseRepmgr, either("wait", "pause"))},
		"discovery": {"owners": into(&p.Owners, names)},
	}
}

func (c *ClusterPolicy) keys() keys {
	return keys{
		"data_dir": into(&c.DataDir, absPath), "name": into(&c.Name, text), "config_file": into(&c.ConfigFile, absPath),
		"bindir": into(&c.BinDir, absPath), "unit": into(&c.Unit, unitName), "page_size": into(&c.PageSize, pageSize),
		"skip": into(&c.Skip, boolean),
	}
}

// word is a value without regard to its TOML type, letter case and outer space.
func word(value any) string { return strings.ToLower(strings.TrimSpace(fmt.Sprint(value))) }

func oneOf[T ~string](choices ...T) func(any) (T, error) {
	return func(value any) (T, error) {
		if !slices.Contains(choices, T(word(value))) {
			return "", fmt.Errorf("%q is not one of %q", fmt.Sprint(value), choices)
		}
		return T(word(value)), nil
	}
}

func either(no, yes string) func(any) (bool, error) {
	return func(value any) (bool, error) {
		choice, err := oneOf(no, yes)(value)
		return choice == yes, err
	}
}

func boolean(value any) (bool, error) {
	switch word(value) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", fmt.Sprint(value))
}

func negated(value any) (bool, error) {
	is, err := boolean(value)
	return !is, err
}

// ParsePageSize reads a page size, and gives 0 for "auto".
func ParsePageSize(text string) (size.PageSize, error) { return pageSize(text) }

func pageSize(value any) (size.PageSize, error) {
	if word(value) == "auto" {
		return 0, nil
	}
	return size.ParsePageSize(fmt.Sprint(value))
}

// maintenanceWindow gives "" for "any", as a policy without the key has.
func maintenanceWindow(value any) (window.Window, error) {
	w, err := window.Parse(fmt.Sprint(value))
	if !w.Limits() {
		return "", err
	}
	return w, nil
}

// amount wants a unit: 512 could be meant as bytes, megabytes or pages.
func amount(value any) (size.Bytes, error) {
	if n, err := strconv.ParseFloat(word(value), 64); err == nil && n != 0 {
		return 0, fmt.Errorf(`%v has no unit: write it like "512MB"`, value)
	}
	return size.Parse(fmt.Sprint(value))
}

func autoOrAmount(value any) (*size.Bytes, error) {
	if word(value) == "auto" {
		return nil, nil
	}
	b, err := amount(value)
	return &b, err
}

func onDemand(value any) (OnDemand, error) {
	bytes, err := autoOrAmount(value)
	return OnDemand{Auto: bytes == nil, Size: bytes}, err
}

func percent(value any) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(word(value), "%")), 64)
	if err != nil || !(n >= 0 && n <= 100) {
		return 0, fmt.Errorf("%q is not a percentage from 0 to 100", fmt.Sprint(value))
	}
	return n, nil
}

func wholePercent(value any) (int64, error) {
	n, err := percent(value)
	if err == nil && (n < 1 || n != float64(int64(n))) {
		err = fmt.Errorf("%v is not a whole percentage from 1 to 100, such as 80", value)
	}
	return int64(n), err
}

func (p *Policy) readHeadroom(value any) (err error) {
	if strings.HasSuffix(word(value), "%") {
		p.HeadroomPercent, err = percent(value)
	} else {
		p.Headroom, err = amount(value)
	}
	return err
}

var longUnit = regexp.MustCompile(`([smh])(?:ec(?:ond)?|in(?:ute)?|our|r)s?`)

func durationFrom(least time.Duration) func(any) (time.Duration, error) {
	shortest := map[time.Duration]string{time.Millisecond: "millisecond", time.Second: "second"}[least]
	return func(value any) (time.Duration, error) {
		d, err := time.ParseDuration(strings.Join(strings.Fields(longUnit.ReplaceAllString(word(value), "$1")), ""))
		if err != nil || d < least || d > 7*24*time.Hour {
			return 0, fmt.Errorf(`%q is not a time from a %s to a week: write it like "90s", "10m" or "1h"`,
				fmt.Sprint(value), shortest)
		}
		return d, nil
	}
}

// commandLine takes each word as it is. No message repeats one, since it may be a password.
func commandLine(value any) (words []string, err error) {
	const example = `a list of a program and its arguments, such as ["/usr/local/sbin/silence", "--minutes", "5"]`
	list, ok := value.([]any)
	if !ok {
		return nil, errors.New("no shell runs it, so it must be " + example)
	}
	for _, element := range list {
		word, ok := element.(string)
		if !ok || strings.ContainsRune(word, 0) {
			return nil, errors.New("each word needs quotes, and can hold no NUL: it must be " + example)
		}
		words = append(words, word)
	}
	if len(words) > 0 && !isProgram(words[0]) {
		return nil, errors.New("its first word must be the program alone, by name or by absolute path: write " + example)
	}
	return words, nil
}

// isProgram reports whether a word is an absolute path, or a name to look up in PATH.
func isProgram(word string) bool {
	return filepath.IsAbs(word) || word != "" && !strings.ContainsAny(word, "/ ")
}

func text(value any) (string, error) {
	s, ok := value.(string)
	if !ok || strings.TrimSpace(s) == "" || strings.ContainsFunc(s, unicode.IsControl) {
		return "", errors.New("it must be one line of text in quotes")
	}
	return strings.TrimSpace(s), nil
}

// sqlName is a role's or a database's, as the server spells it. The empty one leaves the choice to pghuge.
func sqlName(value any) (string, error) {
	if value == "" {
		return "", nil
	}
	return text(value)
}

func absPath(value any) (string, error) {
	s, err := text(value)
	if err == nil && !filepath.IsAbs(s) {
		err = fmt.Errorf("%q is not an absolute path", s)
	}
	return filepath.Clean(s), err
}

var unitPattern = regexp.MustCompile(`^\w[\w:.@\\-]*$`)

func unitName(value any) (string, error) {
	s, err := text(value)
	if err == nil && !unitPattern.MatchString(s) {
		err = fmt.Errorf("%q is not the name of a systemd service", s)
	}
	return s, err
}

func names(value any) ([]string, error) {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	all := []string{}
	for _, element := range list {
		name, err := text(element)
		if err != nil || strings.ContainsAny(name, ", ") {
			return nil, errors.New(`it must be a list of user names, such as ["postgres", "pgsql"]`)
		}
		all = append(all, name)
	}
	return all, nil
}
