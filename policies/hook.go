package policies

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/postgres"
)

// hooks plans the drop-ins that refit the pool before each start.
func (d *decider) hooks() (steps []actions.Step) {
	var written []string
	for _, m := range d.members {
		switch path := hookFile(m.Unit); {
		case !m.target || !d.System.Systemd || slices.Contains(written, path):
		case m.Launcher == postgres.ByPatroni:
			d.note(Info, patroniMember, m, "Enable pghuge-refit.timer, and monitor with `pghuge check`.",
				"Patroni's restarts bypass the start hook, so the pool must grow before each that needs more")
		case m.Unit == "":
			d.note(Info, noStartHook, m, "Run `pghuge apply --no-restart` after each change that needs more shared memory.",
				"it has no unit, so nothing refits the pool before it starts")
		case d.System.HookErr != nil:
			d.note(Warning, noStartHook, m, "Install pghuge (`make install`) and apply again.",
				"nothing will refit the pool before it starts: %v", d.System.HookErr)
		default:
			written = append(written, path)
			// "+" runs it with full privilege, and "-" lets PostgreSQL start even if pghuge fails or is gone.
			ours := "[Unit]\nAfter=pghuge.service\n[Service]\nExecStartPre=-+" + strings.Join(d.System.HookCommand, " ") + " --unit %n\n"
			content := d.Files[path].Content
			if !strings.Contains(string(content), ours) {
				content = withOurs(content, ours, func(line string) bool {
					return line == "After=pghuge.service\n" || strings.HasPrefix(line, "ExecStartPre=-+") && strings.HasSuffix(line, " --unit %n\n")
				})
				// The section lines of the old block would otherwise pile up below the new one.
				content = actions.Content(strings.Replace(string(content), ours+"[Unit]\n[Service]\n", ours, 1))
			}
			steps = append(steps, d.write(path, content)...)
		}
	}
	return steps
}
