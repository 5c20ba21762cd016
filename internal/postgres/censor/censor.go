// Package censor keeps the values of a cluster's settings, which can hold secrets, out of messages and command lines.
package censor

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/redact"
)

// Censor takes a cluster's free-form values, whole or in pieces, out of what its programs have printed.
type Censor struct {
	values []privateValue
	// public is text, in lower case, whose words are no secret even if a free-form value has them too.
	public string
}

// privateValue is a free-form value, and what a message says in its place.
type privateValue struct {
	text, label string
	// shortest is the length from which a piece of it is hidden.
	shortest int
}

const (
	// shortestPiece keeps words such as "cp" and exit codes readable.
	shortestPiece = 4
	// shortestInEnvironment is longer, since a login's environment is full of ordinary words and numbers.
	shortestInEnvironment = 8
	// failureWords are those with which a server says how a shell command has ended.
	failureWords = "child process exited with exit code, was terminated by signal, command not found, not executable, failed"
)

// plainVariable matches the variables that a shell, a login or systemd sets by itself.
var plainVariable = regexp.MustCompile(
	`^(PATH|(OLD)?PWD|HOME|USER|LOGNAME|SHELL|SHLVL|TERM|MAIL|TZ|LANG|LC_\w+|LD_LIBRARY_PATH|PG(DATA|PORT|HOST)|SUDO_\w+)$`)

// For makes the Censor of a cluster. It reads the settings and the environment of the next start, and any further files in postgresql.conf's grammar.
func For(ctx context.Context, h machine.Host, i cluster.Instance, furtherFiles ...string) Censor {
	files := h.Files(i)
	config, _ := pgconf.Load(files, i.ConfigFile, filepath.Join(i.DataDir, "postgresql.auto.conf"))
	settings := config.With(pgconf.ParseCommandLine(i.Options).Settings).Settings
	for _, path := range append(furtherFiles, cluster.EarlierValuesFile(i)) {
		further, _ := pgconf.Load(files, path, "")
		settings = append(settings, further.Settings...)
	}
	paths := slices.AppendSeq([]string{i.DataDir, i.Home, i.BinDir, i.Owner.Name}, maps.Keys(config.Files))
	return newCensor(ReadTypes(ctx, h, i), settings, i.Env, paths)
}

func newCensor(types SettingTypes, settings []pgconf.Setting, env, public []string) (c Censor) {
	public = append(public, types.descriptions, failureWords)
	for _, s := range slices.Backward(settings) { // the one that wins comes first
		public = append(public, s.Name)
		if types.IsFreeForm(s.Name, s.Value) {
			c.values = append(c.values, privateValue{s.Value, NameAndPlace(s), shortestPiece})
		} else {
			public = append(public, s.Value)
		}
	}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); !plainVariable.MatchString(name) {
			c.values = append(c.values, privateValue{value, name + " in the environment", shortestInEnvironment})
		}
	}
	c.public = strings.ToLower(strings.Join(public, "\n"))
	return c
}

// HideArguments takes a command's arguments, whole or in pieces, out of one line that the command has printed.
func HideArguments(line string, args []string) string {
	c := Censor{public: failureWords}
	for i, arg := range args {
		c.values = append(c.values, privateValue{arg, fmt.Sprint("argument ", i+1), shortestInEnvironment})
	}
	return c.hide(line)
}

// NameAndPlace says where an operator finds a value that is not shown.
func NameAndPlace(s pgconf.Setting) string {
	if s.File == "" {
		return s.Name + " on its command line"
	}
	return fmt.Sprintf("%s in %s:%d", s.Name, s.File, s.Line)
}

// pieces cut a text as a shell or libpq would, and into words.
var pieces = []*regexp.Regexp{regexp.MustCompile(`[^\s"'=:@,;&?()<>|]+`), regexp.MustCompile(`[\pL\pN]+`)}

// hide names the setting and its place wherever one line of text quotes a free-form value.
func (c Censor) hide(line string) string {
	line = redact.Line(line)
	labels := c.labels(line)
	var out strings.Builder
	for at := 0; at < len(line); at++ {
		label := labels[at]
		if label == "" {
			out.WriteByte(line[at])
			continue
		}
		// One label stands for pieces that only a few characters part.
		for next := at + 1; next < len(line) && next <= at+shortestPiece; next++ {
			if labels[next] == label {
				at = next
			}
		}
		out.WriteString("[" + label + "]")
	}
	return out.String()
}

// labels has, for each byte of a line, the label of the value that it comes from.
func (c Censor) labels(line string) []string {
	labels := make([]string, len(line))
	mark := func(from, to int, label string) {
		for at := from; at < to; at++ {
			labels[at] = label
		}
	}
	for _, pattern := range pieces {
		for _, span := range pattern.FindAllStringIndex(line, -1) {
			if label := c.source(line[span[0]:span[1]]); label != "" {
				mark(span[0], span[1], label)
			}
		}
	}
	for _, value := range slices.Backward(c.values) {
		if !c.couldBeSecret(value.text) {
			continue
		}
		at := 0
		for part := range strings.SplitAfterSeq(line, value.text) {
			at += len(part)
			if strings.HasSuffix(part, value.text) {
				mark(at-len(value.text), at, value.label)
			}
		}
	}
	return labels
}

// source is the label of the value that has this piece, or "". Some programs change the case of what they quote.
func (c Censor) source(piece string) string {
	if !c.couldBeSecret(piece) {
		return ""
	}
	for _, value := range c.values {
		if len(piece) >= value.shortest && strings.Contains(strings.ToLower(value.text), strings.ToLower(piece)) {
			return value.label
		}
	}
	return ""
}

func (c Censor) couldBeSecret(text string) bool {
	return len(text) >= shortestPiece && !strings.Contains(c.public, strings.ToLower(text))
}
