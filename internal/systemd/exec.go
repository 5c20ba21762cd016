package systemd

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Environment is what the unit gives its processes. Its files are read through root.
func (u Unit) Environment(root safefile.Root) map[string]string {
	env := map[string]string{}
	for _, o := range u.all("Environment") {
		for _, word := range Words(o.value) {
			name, value, _ := strings.Cut(word, "=")
			env[name] = value
		}
	}
	for _, o := range u.all("EnvironmentFile") {
		for line := range strings.Lines(root.Text(strings.TrimPrefix(o.value, "-"))) {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(name, "#") {
				env[strings.TrimSpace(name)] = strings.Join(Words(value), " ")
			}
		}
	}
	return env
}

var braced = regexp.MustCompile(`\$\{\w+\}`)

// Command is ExecStart as an argument list, with the environment filled in.
func (u Unit) Command(env map[string]string) []string {
	var args []string
	for _, word := range Words(strings.TrimLeft(u.Value("ExecStart"), "-+!:")) {
		// $NAME splits into words, ${NAME} does not.
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.ContainsAny(name, "{$") {
			args = append(args, Words(env[name])...)
			continue
		}
		args = append(args, braced.ReplaceAllStringFunc(word, func(ref string) string { return env[ref[2:len(ref)-1]] }))
	}
	return args
}

// Words splits a line at spaces outside quotes, and removes quotes and backslashes.
func Words(line string) []string {
	var (
		words           []string
		word            []byte
		quote           byte
		inWord, escaped bool
	)
	for _, c := range []byte(line) {
		switch {
		case escaped:
			word, escaped = append(word, c), false
		case c == '\\':
			escaped, inWord = true, true
		case c == quote && quote != 0:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t' || c == '\n' || c == '\r'):
			if inWord {
				words = append(words, string(word))
			}
			word, inWord = nil, false
		default:
			word, inWord = append(word, c), true
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	return words
}

var plainWord = regexp.MustCompile(`^[\w/.@:=-]+$`)

// Quote makes text one literal argument of an Exec line. It reports false for text that no line can carry.
func Quote(text string) (string, bool) {
	if plainWord.MatchString(text) {
		return text, true
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$").Replace(text) + `"`,
		!strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}
