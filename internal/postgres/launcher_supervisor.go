package postgres

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pghuge/pghuge/internal/kernel"
)

// supervisorLauncher is a program that starts the server again, or fails over, when someone else stops it.
type supervisorLauncher struct{ pgCtlLauncher }

func (supervisorLauncher) claim(d *discovery, c *Cluster) {
	if c.process == nil || c.Patroni != nil {
		return
	}
	// The first three would end it with SIGTERM, which waits for every client.
	dir, _ := d.Root.Readlink(procPath(c.process.parent, "cwd"))
	dir, data := shellWord(cmp.Or(dir, "SERVICE")), shellWord(c.DataDir)
	parent := d.processName(c.process.parent)
	switch steps := map[string]string{
		"runsv":        "`sv interrupt " + dir + "`",
		"s6-supervise": "`s6-svc -i " + dir + "`",
		"supervise":    "`svc -i " + dir + "`",
		"supervisord":  "`supervisorctl signal INT " + shellWord(cmp.Or(c.process.getenv("SUPERVISOR_PROCESS_NAME"), "NAME")) + "`",
		"pg_autoctl": fmt.Sprintf("as %s, `pg_autoctl enable maintenance --pgdata %s`, on the primary with --allow-failover; "+
			"`pg_ctl stop -D %[2]s`; `pg_autoctl disable maintenance --pgdata %[2]s`", c.Owner.Name, data),
		"stolon-keeper": "restart its keeper, the standbys' first",
	}[parent]; {
	case steps != "" && !d.runByOwnUnit(c):
		c.Supervisor, c.Steps = parent, steps
	default:
		d.markPacemaker(c)
	}
}

func (supervisorLauncher) runs(c *Cluster) bool { return c.Supervisor != "" }

func (supervisorLauncher) limits(h Host, c *Cluster, pools []kernel.Pool) { h.serverLimits(c, pools) }

func (supervisorLauncher) abilities(c *Cluster) Abilities {
	return Abilities{Name: c.Supervisor, Roams: c.Roams, StartHook: c.Supervisor == pacemaker && !c.ByHand && c.Unit != ""}
}

func (supervisorLauncher) offer(c *Cluster, _ Permit) Offer {
	return Offer{Declined: c.Supervisor + " runs it", Fix: "Restart it through " + c.Supervisor + ": " + c.Steps + "."}
}

var plainWord = regexp.MustCompile(`^[\w/.@:=+-]+$`)

// shellWord quotes a word of a command that is printed for pasting, where it needs that.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return quoted(word)
}

func quoted(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

const pacemaker = "pacemaker"

// markPacemaker recognises a resource of an OCF agent, such as pgsql or PAF's pgsqlms, or a systemd: one.
func (d *discovery) markPacemaker(c *Cluster) {
	p, restart := c.process, "`pg_ctl restart -D "+shellWord(c.DataDir)+"` as "+c.Owner.Name
	switch {
	case p.service != "" && d.Root.Exists(filepath.Join("/run/systemd/system", p.service+".d", "50-pacemaker.conf")):
		restart = "`systemctl restart " + shellWord(p.service) + "`"
	case p.getenv("OCF_RESOURCE_INSTANCE") != "", p.service == "pacemaker.service", p.service == "pacemaker_remote.service":
	default:
		return
	}
	const mode = "`crm_attribute --name maintenance-mode --update %t`"
	c.Supervisor, c.Steps = pacemaker, fmt.Sprintf(mode+"; %s; "+mode, true, restart, false)
	// PAF has a copy of the data on each node. With the others, a file system of its own may move to another node.
	c.Roams = p.getenv("OCF_RESOURCE_TYPE") != "pgsqlms" && !d.files(c.Instance).SameDevice(cmp.Or(c.ConfigFile, c.DataDir), "/etc/passwd")
}
