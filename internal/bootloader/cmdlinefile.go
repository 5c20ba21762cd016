package bootloader

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/finding"
)

// CmdlineFileRisks warns of a /etc/kernel/cmdline that is there only because of pghuge, since it hides the places
// that new kernels took their arguments from. change may be nil, and origin is the one from before it.
func (c Config) CmdlineFileRisks(change *Change, origin Origin) (findings finding.List) {
	i := slices.IndexFunc(c.Sources, func(s source) bool { return s.Path == kernelCmdline })
	if i < 0 {
		return nil
	}
	file := c.Sources[i]
	ours := origin.Files[kernelCmdline].Missing
	remains := !file.Missing
	givenUp := change != nil && len(change.Ours) == 0
	if change != nil {
		if i := slices.IndexFunc(change.Edits, func(e edit) bool { return e.Path == kernelCmdline }); i >= 0 {
			remains = change.Edits[i].After != nil
		}
	}
	const hides = "new kernels take their arguments from it alone, " +
		"and no longer from /usr/lib/kernel/cmdline or the running kernel"
	switch {
	case !remains:
	case givenUp && (ours || file.Missing):
		findings.Warn(finding.CmdlineFile, "", "Delete it after the next reboot, unless you have come to rely on it.",
			"%s, which pghuge created, stays: %s", kernelCmdline, hides)
	case file.Missing:
		findings.Warn(finding.CmdlineFile, "", "Make later changes of kernel arguments in that file too.",
			"%s will be created: %s", kernelCmdline, hides)
	case ours:
		if hidden := file.hidden(string(origin.Files[kernelCmdline].Content)); hidden != nil {
			findings.Warn(finding.CmdlineFile, "", "Add them to that file if new kernels are to have them.",
				"%s, which pghuge created, lacks %s, which new kernels would have got without it",
				kernelCmdline, strings.Join(hidden, " "))
		}
	}
	return findings
}

// hidden names the arguments that the fallback line has gained since the file was created with the content first.
// It leaves out their values, which may be secrets.
func (s source) hidden(first string) (names []string) {
	known := slices.Concat(s.words(), splitLine(first))
	for _, w := range splitLine(s.Fallback) {
		name, _, assigns := strings.Cut(w.text, "=")
		if name == sizeKey || name == countKey || slices.ContainsFunc(known, func(k word) bool { return k.text == w.text }) {
			continue
		}
		if assigns {
			name += "=..."
		}
		names = append(names, name)
	}
	return names
}
