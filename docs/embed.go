// Package docs is the part of the manual that the program carries.
package docs

import _ "embed"

// Findings is findings.md, from which `pghuge explain` answers.
//
//go:embed findings.md
var Findings string
