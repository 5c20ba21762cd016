package rig

import (
	"strings"
)

// WithSudo is a shell command in which an unprivileged user's shell reads "sudo " and then the given line.
// The stand-in for sudo gets root back from the real uid, which that shell keeps but does not act with.
func WithSudo(line string) string {
	typed := `sudo() { setpriv --reuid=0 --regid=0 --init-groups env -i PATH="$PATH" HOME=/root "$@"; }; sudo ` + line
	return `cd / && setpriv --euid=65534 --egid=65534 --clear-groups bash -pc '` +
		strings.ReplaceAll(typed, "'", `'\''`) + "'"
}
