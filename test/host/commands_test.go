package host

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func script(t *testing.T, name, text string) string {
	path := "/var/lib/scripts/" + name
	rig.Write(t, path, text)
	rig.Sh(t, `chmod 755 "$1"`, path)
	t.Cleanup(func() { rig.Sh(t, `rm "$1"`, path) })
	return path
}

func TestBeforeAndAfterGetTheirWordsAsTheyAreAndTheClustersFacts(t *testing.T) {
	c := running(t)
	const calls = "/var/lib/postgresql/calls"
	logger := script(t, "log", "#!/bin/sh\nsleep 60 &\necho \"$#|$1|$2|$PGHUGE_DATA_DIR|$PGHUGE_PORT|$PGHUGE_ROLE|"+
		"$(head -n 1 \"$PGHUGE_DATA_DIR/postmaster.pid\")|$PGHUGE_READY\" >>"+calls)
	rig.Policy(t, fmt.Sprintf("[restart]\nbefore = [%q, '$(id) ; *', %q]\nafter = [%[1]q, '']", logger, rig.Secret))
	_, text, _ := rig.Text(t, forced(c, "--dry-run")...)
	wantText(t, text, "runs before the stop: "+logger, "runs after the start: "+logger)
	old := c.PID()
	wantNoSecret(t, forceRestart(t, c).Want(0, "applied").WantHas("command-failed", false))
	facts := fmt.Sprintf("%s|%d|primary", c.DataDir, c.Port)
	rig.Equal(t, "the calls", rig.Read(t, calls),
		fmt.Sprintf("2|$(id) ; *|%s|%s|%d|\n1|||%[2]s|%[4]d|true\n", rig.Secret, facts, old, c.PID()))
}

func TestABeforeThatFailsLeavesTheRestartOwed(t *testing.T) {
	c := running(t)
	unchanged, pid := untouched(t, c), c.PID()
	theirs := c.Write("hook", "#!/bin/sh\n")
	rig.Sh(t, `chmod 755 "$1"`, theirs)
	for program, why := range map[string]string{theirs: "could steer root", "/no/such": "no program", "no-such": "in none of"} {
		rig.Policy(t, fmt.Sprintf("[restart]\nafter = [%q]", program))
		apply(t).WantRefusal("command-failed", "restart.after", why)
		unchanged()
	}

	const marker = "/var/lib/postgresql/after"
	for before, why := range map[string]string{
		"echo pool password=" + rig.Secret + " is down >&2; exit 3": "exit status 3: pool", "sleep 60": "no answer within 2s",
	} {
		rig.Policy(t, fmt.Sprintf("[restart]\ntimeout = '2s'\nbefore = ['sh', '-c', %q]\nafter = ['touch', %q]", before, marker))
		report := apply(t, "--detailed-exitcode").WantFinding("warning", "restart-owed", "restart.before", why)
		wantNoSecret(t, report)
		rig.Equal(t, "the exit code and the postmaster", [2]int{report.Code, c.PID()}, [2]int{3, pid})
		rig.Sh(t, `rm "$1"`, marker)
	}

	rig.Policy(t, "[restart]\nafter = ['false']")
	apply(t).Want(4, "needs_attention").WantFinding("blocker", "command-failed", "restart.after", "exit status 1")
	c.WantHuge(true)
	wantCheck(t, 2).WantFinding("blocker", "clients-paused", "restart.after")
	accept := apply(t).Want(4, "needs_attention").Fix("command-failed").Says("run `pghuge apply --accept *`")[0]
	wantWayOut(t, apply(t, "--accept", accept), c)
}

func TestTheManualsExampleHoldsTheClientsOfARemotePgBouncer(t *testing.T) {
	c := running(t)
	c.SQL("create table orders (n int)")
	// With no Unix socket it is as far out of reach as one on another host.
	address := rig.FreeAddress(t)
	_, port, _ := strings.Cut(address, ":")
	p := rig.StartPgBouncer(t, "nobody", []string{c.Entry("shop")}, "unix_socket_dir =", "listen_addr = 127.0.0.1",
		"listen_port = "+port)
	log := p.Dir
	p.Dir = "127.0.0.1"
	example := regexp.MustCompile("(?s)```toml\n(.*?pooler.example.*?)```").
		FindStringSubmatch(rig.Read(t, rig.Repo()+"/docs/clients.md"))[1]
	rig.Policy(t, strings.NewReplacer("pooler.example", "127.0.0.1", "6432", port, "=admin", "=postgres").Replace(example))
	load := writers(t, p, "shop")
	apply(t).Want(0, "applied").WantHas("clients-not-held", false)
	c.WantHuge(true)
	rig.Equal(t, "the paused databases", p.Paused(), "")
	p.Dir = log
	wantUnnoticed(t, p, load)
}
