// Package shell spells commands for a shell.
package shell

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w/.@:=+-]+$`)

// Word quotes a word of a command that is printed for pasting, where it needs that.
func Word(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return Quote(word)
}

// Quote makes any text one word.
func Quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// AsUser makes one command, which root types, run with the rights of a user.
func AsUser(name, command string) string { return "runuser -u " + Word(name) + " -- " + command }
