package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"unicode"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Environment is what the unit gives the processes of its user. With an error, it lacks what some file says.
func (u Unit) Environment(root safefile.Root, user *safefile.User) (env map[string]string, unread error) {
	env = map[string]string{}
	for _, o := range u.all("Environment") {
		for _, word := range Words(o.value) {
			if name, value, ok := strings.Cut(word, "="); ok {
				env[name] = value
			}
		}
	}
	for _, o := range u.all("EnvironmentFile") {
		pattern := strings.TrimPrefix(o.value, "-")
		files := []string{pattern}
		if strings.ContainsAny(pattern, "*?[") {
			files = root.Glob(pattern)
		}
		for _, file := range files {
			text, err := readEnvironmentFile(root, user, file)
			if err != nil {
				unread = fmt.Errorf("cannot read an EnvironmentFile of %s: %w", u.Name, err)
			}
			for _, m := range envLine.FindAllStringSubmatch(strings.ReplaceAll(text, "\r\n", "\n"), -1) {
				env[m[1]] = envValue(m[2], m[3])
			}
		}
	}
	return env, unread
}

// readEnvironmentFile reads with the user's rights. systemd reads as root, and we do so too if only root has a say
// in what the path leads to. A file that is missing or masked sets nothing.
func readEnvironmentFile(root safefile.Root, user *safefile.User, file string) (string, error) {
	content, err := root.As(user).ReadFile(file)
	if errors.Is(err, fs.ErrPermission) && root.Trusted(file) == nil {
		content, err = root.ReadFile(file)
	}
	if err == nil {
		return strings.TrimSpace(string(content)), nil
	}
	if _, statErr := root.Stat(file); errors.Is(statErr, fs.ErrNotExist) || masked(root, file) {
		return "", nil
	}
	return "", err
}

// In an environment file, quotes count only at the start of a value. Later ones are part of it.
const envQuoted = `'[^']*'|"(?:[^"\\]|\\.)*"`

var (
	envLine  = regexp.MustCompile(`(?ms)^[ \t]*(\w+)[ \t]*=[ \t]*((?:(?:` + envQuoted + `)[ \t]*)*)((?:[^\\\n]|\\.)*)`)
	envPiece = regexp.MustCompile(`(?s)` + envQuoted)
	envPlain = regexp.MustCompile(`\\(?:\n|(.))`)

	inDoubleQuotes = strings.NewReplacer("\\\n", "", `\\`, `\`, `\"`, `"`, `\$`, "$", "\\`", "`")
)

func envValue(quoted, plain string) string {
	var value strings.Builder
	for _, piece := range envPiece.FindAllString(quoted, -1) {
		text := piece[1 : len(piece)-1]
		if piece[0] == '"' {
			text = inDoubleQuotes.Replace(text)
		}
		value.WriteString(text)
	}
	return value.String() + envPlain.ReplaceAllString(strings.TrimRight(plain, " \t"), "$1")
}

var reference = regexp.MustCompile(`\$\$|\$\{\w+\}`)

// Command is ExecStart as an argument list, with the environment filled in.
func (u Unit) Command(env map[string]string) []string {
	words := Words(u.Value("ExecStart"))
	if len(words) == 0 {
		return nil
	}
	program := strings.TrimLeft(words[0], "-+!:@")
	prefixes := strings.TrimSuffix(words[0], program)
	if strings.Contains(prefixes, "@") && len(words) > 1 {
		words = words[1:] // the second word only names the process
	}
	words[0] = program
	if strings.Contains(prefixes, ":") { // it turns the expansion of variables off
		return words
	}
	var args []string
	for _, word := range words {
		// $NAME splits into words, ${NAME} does not.
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.ContainsAny(name, "{$") {
			args = append(args, Words(env[name])...)
			continue
		}
		args = append(args, reference.ReplaceAllStringFunc(word, func(ref string) string {
			if ref == "$$" {
				return "$"
			}
			return env[ref[2:len(ref)-1]]
		}))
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
			word = append(word, c)
			escaped = false
		case c == '\\':
			escaped = true
			inWord = true
		case c == quote && quote != 0:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
			inWord = true
		case quote == 0 && strings.IndexByte(" \t\n\r", c) >= 0:
			if inWord {
				words = append(words, string(word))
			}
			word = nil
			inWord = false
		default:
			word = append(word, c)
			inWord = true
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
