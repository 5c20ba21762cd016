package systemd

import (
	"slices"
	"testing"
)

func TestAUnitNeedsOnlyThePathsThatItInsistsOn(t *testing.T) {
	for service, want := range map[string][]string{
		"ExecStart=-/usr/bin/pg_ctlcluster %i start":                  {"/usr/bin/pg_ctlcluster"},
		"ExecStartPre=/bin/check ${PGDATA}\nExecStartPre=-+/bin/hook": {"/bin/check"},
		"EnvironmentFile=/etc/a\nEnvironmentFile=-/etc/b":             {"/etc/a"},
		"EnvironmentFile=/etc/a\nEnvironmentFile=":                    nil,
		"EnvironmentFile=/run/secrets/pg":                             nil,
		"WorkingDirectory=/srv/pg\nStandardOutput=append:/log/pg/out": {"/srv/pg", "/log/pg"},
		"WorkingDirectory=~\nStandardOutput=journal":                  nil,
		"LogsDirectory=pg\nStandardError=file:/var/log/pg/out":        nil,
		"RootDirectory=/jail\nExecStart=/bin/postgres":                nil,
	} {
		u, _ := files{lib + "pg.service": "[Service]\n" + service + "\n"}.unit(t, "pg.service")
		var got []string
		for _, need := range u.Needs() {
			got = append(got, need.Path)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q needs %q, want %q", service, got, want)
		}
	}
}

func TestAUnitMayCreateItsOwnDirectories(t *testing.T) {
	const service = "[Service]\nRuntimeDirectory=pg/17\nExecStartPre=+/bin/mkdir -p /srv/log\n"
	u, _ := files{lib + "pg.service": service}.unit(t, "pg.service")
	for dir, want := range map[string]bool{"/var/run/pg": true, "/run/pg/17": true, "/srv/log": true, "/run/p": false} {
		if u.MayCreate(dir) != want {
			t.Errorf("creating %s is %v, want %v", dir, !want, want)
		}
	}
}

func TestAnInstanceIsMaskedByItsNameOrItsTemplate(t *testing.T) {
	root := files{
		lib + "a@.service": "[Service]\n", etc + "a@1.service": "-> /dev/null",
		lib + "b@.service": "[Service]\n", run + "b@.service": "-> /dev/null",
	}.tree(t)
	for name, want := range map[string]bool{"a@1.service": true, "a@2.service": false, "b@1.service": true, "c.service": false} {
		if Masked(root, name) != want {
			t.Errorf("%s being masked is %v, want %v", name, !want, want)
		}
	}
}
