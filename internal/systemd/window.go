package systemd

import "strings"

// The units that exist while a restart waits for its maintenance window.
const (
	WindowTimer       = "pghuge-window.timer"
	WindowTimerFile   = "/etc/systemd/system/" + WindowTimer
	WindowTimerLink   = "/etc/systemd/system/timers.target.wants/" + WindowTimer
	WindowServiceFile = "/etc/systemd/system/pghuge-window.service"
)

// WindowUnits is their files, for the values of OnCalendar and a command whose words are quoted.
//
// The timer is not Persistent, since a missed window is not caught up. The service is no oneshot: it removes its own
// file, and would then get the default start timeout. Its failure is for `pghuge check` to report.
func WindowUnits(calendar, command []string) (timer, service []byte) {
	const head = "# Written by pghuge, which removes it once no restart is scheduled.\n" +
		"[Unit]\nDescription=Restart PostgreSQL in its maintenance window, as approved with pghuge\n"
	timer = []byte(head + "\n[Timer]\nOnCalendar=" + strings.Join(calendar, "\nOnCalendar=") +
		"\nAccuracySec=1s\n\n[Install]\nWantedBy=timers.target\n")
	service = []byte(head + "After=multi-user.target\n\n[Service]\nExecStart=-" + strings.Join(command, " ") +
		"\nKillMode=mixed\nTimeoutStopSec=15min\nSyslogIdentifier=pghuge\n")
	return timer, service
}
