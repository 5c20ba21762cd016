package censor

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/redact"
)

func TestNoPasswordSurvivesInAServersWords(t *testing.T) {
	for _, text := range []string{
		`syntax error in file "/d/postgresql.conf" line 7, near token "hunter2"`,
		`invalid value for parameter "primary_conninfo": "host=a hunter2"`,
		`parameter "primary_conninfo" changed to "host=a password = 'a hunter2' user=b"`,
		`parameter "ssl_passphrase_command" changed to "echo hunter2"`,
		`could not connect to postgresql://replica:hunter2@primary/db`,
		`could not connect to postgres://replica:a@b/hunter2@primary?sslmode=require`,
		`could not connect to postgres://primary/db?sslpassword=hunter2`,
		`invalid connection string syntax: missing "=" after "hunter2" in connection info string`,
		`invalid connection string syntax: invalid connection option "hunter2"`,
		`invalid connection string syntax: invalid percent-encoded token: "hunter2%"`,
		`invalid connection string syntax: unexpected spaces found in "a hunter2", use percent-encoded spaces (%20) instead`,
		`could not connect to the primary server: invalid integer value "hunter2" for connection option "port"`,
		`authentication option not in name=value format: hunter2`,
		`unrecognized authentication option name: "hunter2"`,
		`invalid authentication method "hunter2"`,
		`invalid connection type "hunter2"`,
		`could not parse RADIUS secret list "hunter2,,"`,
		`Connection matched pg_hba.conf line 9: "host all all all ldap ldapbindpasswd=hunter2"`,
		`Connection matched file "/d/pg_hba.conf" line 9: "host all all all radius radiussecrets="hunter2""`,
		`command "echo hunter2" failed`,
		`could not execute command "echo hunter2": Cannot allocate memory`,
		`The failed archive command was: curl -u backup:hunter2 -T pg_wal/1 backups`,
		`recovery_end_command "notify hunter2": child process exited with exit code 127`,
		`statement: ALTER ROLE app ENCRYPTED PASSWORD 'hunter2'`,
		`SQL statement "create user app password E'hunter2'"`,
		`PGPASSWORD=hunter2 psql`,
		`AWS_SECRET_ACCESS_KEY=hunter2 wal-g wal-fetch`,
		`ssl_passphrase_command = 'echo hunter2'`,
	} {
		for _, got := range []string{
			redact.Line(text),
			(Censor{}).Complaint("2026-01-01 00:00:00 UTC [7] FATAL:  " + text + "\n"),
			(Censor{}).Complaint("FATAL:  no\nDETAIL:  " + text + "\n"),
			(Censor{}).WithComplaint(errors.New("exit status 1"), "postgres: "+text+"\n").Error(),
		} {
			if got == "" || strings.Contains(got, "hunter2") {
				t.Errorf("got %q", got)
				break
			}
		}
	}
}

func TestComplaintPicksWhyTheServerGaveUp(t *testing.T) {
	for name, c := range map[string]struct{ log, want string }{
		"a short pool": {
			"2026-01-01 00:00:00.000 UTC [7] LOG:  starting PostgreSQL 17.2\n" +
				"2026-01-01 00:00:00.001 UTC [7] FATAL:  could not map anonymous shared memory: Cannot allocate memory\n" +
				"2026-01-01 00:00:00.001 UTC [7] HINT:  This error usually means\nLOG:  database system is shut down\n",
			"FATAL: could not map anonymous shared memory: Cannot allocate memory",
		},
		"a cause logged before the failure": {
			"LOG:  end-of-line before role specification\nCONTEXT:  line 3 of configuration file\nFATAL:  could not load pg_hba.conf\n",
			"LOG: end-of-line before role specification; CONTEXT: line 3 of configuration file; FATAL: could not load pg_hba.conf",
		},
		"clients turned away": {
			"FATAL:  terminating connection due to administrator command\nFATAL:  the database system is starting up\nDETAIL:  Not yet consistent.\n", "",
		},
		"a client's statement": {"ERROR:  invalid input\nDETAIL:  a row\nSTATEMENT:  insert into log values ('FATAL: private')\n", ""},
		"a restart loop":       {strings.Repeat("PANIC:  no\r\n", 3), "PANIC: no"},
		"only the last four": {"FATAL:  1\nFATAL:  2\nFATAL:  3\nFATAL:  4\nFATAL:  5",
			"FATAL: 2; FATAL: 3; FATAL: 4; FATAL: 5"},
	} {
		if got := (Censor{}).Complaint(c.log); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestATimeoutOutranksTheLog(t *testing.T) {
	if err := (Censor{}).WithComplaint(fmt.Errorf("postgres: %w", command.ErrTimeout), "FATAL:  no\n"); !errors.Is(err,
		command.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

// FuzzComplaint reads a log that the cluster's owner can forge.
func FuzzComplaint(f *testing.F) {
	f.Add("LOG:  invalid x\nFATAL:  a://b:c@d password=e")
	f.Fuzz(func(t *testing.T, text string) {
		// Whatever else is on the line, a password stays hidden.
		line, _, _ := strings.Cut(text, "\n")
		if strings.Contains(text, "hunter2") {
			return
		}
		for _, secret := range []string{" password=hunter2 ", " postgres://u:hunter2@h "} {
			log := text + "\nFATAL:  " + line + secret + line
			if got := (Censor{}).Complaint(log); strings.Contains(got, "hunter2") || strings.Contains(got, "\n") {
				t.Errorf("the complaint is %q", got)
			}
		}
	})
}
