// Package pghuge holds the release's number, which the binary, the packages and the Ansible collection share.
package pghuge

import (
	_ "embed"
	"strings"
)

//go:embed VERSION
var version string

// Version is the release that this source is, or leads to.
func Version() string { return strings.TrimSpace(version) }
