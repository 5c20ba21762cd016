package censor

import (
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/pgconf"
)

var someTypes = SettingTypes{
	typed:        map[string]bool{"wal_level": true},
	descriptions: "restore_command\tsighup\twal\tstring\tsets the shell command to retrieve an archived wal file.",
}

func TestFreeFormGoesByTypeAndNotByName(t *testing.T) {
	for setting, want := range map[string]bool{
		"wal_level=logical": false, "shared_preload_libraries=vault": false, "archive_command=/bin/true": false,
		"vault.anything=": false, "vault.enabled=on": false,
		"restore_command=K=v fetch": true, "vault.colour=blue": true, "vault.pin=4711": true, "of_a_fork=x": true,
		"archive_command=true hunter2": true, "archive_command=true\nhunter2": true,
	} {
		name, value, _ := strings.Cut(setting, "=")
		if got := someTypes.IsFreeForm(name, value); got != want {
			t.Errorf("%q is free-form: %t", setting, got)
		}
	}
}

func TestACensorNamesTheSettingInPlaceOfAnyPieceOfItsValue(t *testing.T) {
	c := newCensor(someTypes, []pgconf.Setting{
		{Name: "wal_level", Value: "logical"},
		{Name: "vault.colour", Value: "swordfish a$b!c#1 logical", File: "/d/a.conf", Line: 3},
		{Name: "restore_command", Value: "K=Zx81/Qp77+Lm02 cp /srv/archive/%f %p || exit 127"},
	}, []string{"STORE=opensesame", "LANG=en_US.utf8"}, []string{"/srv/data"})
	const colour, restore = "[vault.colour in /d/a.conf:3]", "[restore_command on its command line]"
	for line, want := range map[string]string{
		`rejected "swordfish a$b!c#1 logical"`: `rejected "` + colour + `"`,
		"bad SWORDFISH.":                       "bad " + colour,
		"it begins with sword":                 "it begins with " + colour,
		"no a$b!c#1 here":                      "no " + colour + " here",
		"403 for Zx81/Qp77+Lm02":               "403 for " + restore,
		"denied: opensesame":                   "denied: [STORE in the environment]",
	} {
		if got := strings.TrimSuffix(c.hide(line), "."); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
	for _, line := range []string{
		`could not restore file "00000002.history" from archive: child process exited with exit code 127`,
		"logical replication slot exists in /srv/data, but wal_level < logical",
		`invalid locale "en_US.utf8"`,
	} {
		if got := c.hide(line); got != line {
			t.Errorf("%q became %q", line, got)
		}
	}
}
