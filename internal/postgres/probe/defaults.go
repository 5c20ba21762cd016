package probe

import (
	"context"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/pgconf"
)

// Settings is a cluster's configuration, with its own binary's word for what that leaves unset.
// Each reader takes the default that all tested versions share, and asks the binary of any other version or a fork.
type Settings struct {
	pgconf.Config
	// Unknown names the settings whose default was needed and could not be had.
	Unknown []string

	tested bool
	ask    func(name string) (string, error)
	// asked has the binary's answers. A setting that it does not have, or did not answer for, is an empty one.
	asked map[string]pgconf.Config
}

// Settings starts no process until a default is needed.
func (h Prober) Settings(ctx context.Context, c *cluster.Cluster) *Settings {
	return &Settings{
		Config: c.Config, tested: c.Tested(), asked: map[string]pgconf.Config{},
		ask: func(name string) (string, error) { return h.builtIn(ctx, c, name) },
	}
}

// builtIn is Show for a setting that nothing sets. Its value is no secret, so the cache may keep it.
func (h Prober) builtIn(ctx context.Context, c *cluster.Cluster, name string) (string, error) {
	const mark = "default="
	p := Spec{First: []string{"-C", name}, Answered: func(r command.Result) bool { return strings.HasPrefix(r.Stdout, mark) }}
	result, err := h.Cache.reuse(h.Host, c, p, func() (command.Result, error) {
		value, err := Show(ctx, h.Host, c.Instance, name)
		if err != nil {
			return command.Result{}, err
		}
		return command.Result{Stdout: mark + value}, nil
	})
	if !p.Answered(result) {
		return "", err
	}
	return strings.TrimPrefix(result.Stdout, mark), nil
}

// source is the configuration if that sets name, or else the binary's answer. A version may lack an optional setting.
func (s *Settings) source(name string, optional bool) pgconf.Config {
	if _, set := s.Lookup(name); set {
		return s.Config
	}
	if answer, known := s.asked[name]; known {
		return answer
	}
	var answer pgconf.Config
	switch value, err := s.ask(name); {
	case err == nil:
		answer.Settings = []pgconf.Setting{{Name: name, Value: value}}
	case !optional || !strings.Contains(err.Error(), "unrecognized configuration parameter"):
		s.Unknown = append(s.Unknown, name)
	}
	s.asked[name] = answer
	return answer
}

func (s *Settings) optional(name string) pgconf.Config {
	if s.tested {
		return s.Config
	}
	return s.source(name, true)
}

// Value is as in pgconf.Config.
func (s *Settings) Value(name, usual string) string { return s.optional(name).Value(name, usual) }

// Bool is as in pgconf.Config.
func (s *Settings) Bool(name string, usual bool) bool { return s.optional(name).Bool(name, usual) }

// Enum is as in pgconf.Config.
func (s *Settings) Enum(name, usual string) string { return s.optional(name).Enum(name, usual) }

// Int is for a limit, which a version that lacks it will have under another name.
func (s *Settings) Int(name string, usual int64) int64 {
	if s.tested {
		return s.Config.Int(name, usual)
	}
	return s.Exact(name, usual)
}

// Exact is Int for a default that differs even among tested versions, or among builds. It always asks the binary.
func (s *Settings) Exact(name string, usual int64) int64 {
	return s.source(name, false).Int(name, usual)
}
