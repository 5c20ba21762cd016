// Package lastresort gives a server that does not start from its files the values that it was running with.
package lastresort

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/censor"
)

// lastResortMark precedes our overrides on a command line. The server takes it for a setting of some extension.
const lastResortMark = "pghuge.last_resort=on"

// LeftOut is a value that the server cannot be given. The start is tried without it.
type LeftOut struct {
	Name string
	Why  error
}

// Options is the instance's command line with settings that beat its files. Every user can read a command line,
// so it writes free-form values into files that only the owner can read.
func Options(ctx context.Context, h machine.Host, i cluster.Instance, overrides map[string]string) ([]string, []LeftOut) {
	i.Options = slices.Clone(i.Options)
	if i.Debian != "" && i.Option("config_file") == "" {
		i.Options = append(i.Options, "-c", "config_file="+i.ConfigFile)
	}
	settings := []string{lastResortMark}
	var freeForm []pgconf.Setting
	types := censor.ReadTypes(ctx, h, i)
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		if value := overrides[name]; types.IsFreeForm(name, value) {
			freeForm = append(freeForm, pgconf.Setting{Name: name, Value: value})
		} else {
			settings = append(settings, name+"="+value)
		}
	}
	private, leftOut := passPrivately(h, i, freeForm)
	for _, setting := range append(settings, private...) {
		i.Options = append(i.Options, "-c", setting)
	}
	return i.Options, leftOut
}

var errBeaten = errors.New("only the command line beats postgresql.auto.conf, and every user can read that")

// passPrivately returns the options that give the server free-form values.
func passPrivately(h machine.Host, i cluster.Instance, settings []pgconf.Setting) (options []string, leftOut []LeftOut) {
	earlier := earlierValues{instance: i}
	stronger := strongerThanFiles(h, i)
	for _, s := range settings {
		_, beaten := stronger.Lookup(s.Name)
		switch {
		case !beaten:
			earlier.add(s)
		case slices.Contains(shellCommands, s.Name):
			earlier.addScript(s)
		default:
			leftOut = append(leftOut, LeftOut{s.Name, errBeaten})
		}
	}
	options, err := earlier.write(h.Root)
	if err != nil {
		for _, s := range earlier.settings {
			leftOut = append(leftOut, LeftOut{s.Name, err})
		}
	}
	return options, leftOut
}

// Cut takes what Options has added off a command line. It is no part of a next start.
func Cut(options []string) (own []string, overrides []pgconf.Setting, found bool) {
	at := slices.Index(options, lastResortMark)
	if at < 1 {
		return options, nil, false
	}
	return options[:at-1], pgconf.ParseCommandLine(options[at+1:]).Settings, true
}
