package policies

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/launcher/launchers"
	"github.com/pghuge/pghuge/internal/systemd"
)

// "+" runs the hook with full privilege, and "-" lets PostgreSQL start even if pghuge fails or is gone.
const (
	hookOrder  = "After=pghuge.service\n"
	hookPrefix = "ExecStartPre=-+"
	hookSuffix = " --unit %n\n"
)

func hookFile(unit string) string {
	return "/etc/systemd/system/" + systemd.Template(unit) + ".d/pghuge.conf"
}

func isHookCommand(line string) bool {
	return strings.HasPrefix(line, hookPrefix) && strings.HasSuffix(line, hookSuffix)
}

// HookProgram is the program that a unit's start hook runs, or "" if it has no hook.
func HookProgram(f Facts, unit string) string {
	for line := range strings.Lines(string(f.Files[hookFile(unit)].Content)) {
		if isHookCommand(line) {
			return systemd.Words(strings.TrimPrefix(line, hookPrefix))[0]
		}
	}
	return ""
}

// withHook gives a drop-in our lines, or takes them out if ours is "".
func withHook(content actions.Content, ours string) actions.Content {
	content = withOurs(content, ours, func(line string) bool { return line == hookOrder || isHookCommand(line) })
	// The section lines of the old block would otherwise stay, or pile up below the new one.
	const sections = "[Unit]\n[Service]\n"
	if ours != "" {
		return actions.Content(strings.Replace(string(content), ours+sections, ours, 1))
	} else if string(content) == sections {
		return nil
	}
	return content
}

// getsHook reports whether, once an apply has set the cluster up, each start refits the pool.
func (c *ClusterGoal) getsHook(sys System) bool {
	installable := sys.Systemd && launchers.Abilities(c.Cluster).StartHook && sys.HookErr == nil
	return c.Hooked || installable
}

// installHooks plans the drop-ins that refit the pool before each start.
func installHooks(sys System, clusters []*ClusterGoal, files *fileEditor) (steps []actions.Step) {
	var written []string
	for _, c := range clusters {
		switch path := hookFile(c.Unit); {
		case !c.target || !sys.Systemd || slices.Contains(written, path):
		case c.Unit == "":
			files.findings = append(files.findings, cmp.Or(launchers.Abilities(c.Cluster).NoHook, finding.Finding{
				ID: finding.NoStartHook, Severity: finding.Info, Cluster: c.Name,
				Message: "it has no unit, so nothing refits the pool before it starts",
				Fix:     "Run `pghuge apply --no-restart` after each change that needs more shared memory.",
			}))
		case sys.HookErr != nil:
			files.findings.Warn(finding.NoStartHook, c.Name, "Install pghuge (`make install`) and apply again.",
				"nothing will refit the pool before it starts: %v", sys.HookErr)
		default:
			written = append(written, path)
			ours := "[Unit]\n" + hookOrder + "[Service]\n" + hookPrefix + strings.Join(sys.HookCommand, " ") + hookSuffix
			content := files.found[path].Content
			if !strings.Contains(string(content), ours) {
				content = withHook(content, ours)
			}
			steps = append(steps, files.write(path, content)...)
		}
	}
	return steps
}
