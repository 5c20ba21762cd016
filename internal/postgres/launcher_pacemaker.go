package postgres

import (
	"encoding/xml"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
)

const pacemaker = "pacemaker"

// pacemakerLauncher is a resource of an OCF agent, such as pgsql or PAF's pgsqlms, or a systemd: one.
type pacemakerLauncher struct{ supervisorLauncher }

func (pacemakerLauncher) claim(d *discovery, c *Cluster) {
	if c.Patroni != nil {
		return
	}
	r, found := d.resourceOf(c)
	if !found {
		return
	}
	restart := c.pgCtl("restart")
	if r.isService() {
		restart = "systemctl restart " + ShellWord(r.unit())
	}
	const mode = "`crm_attribute --name maintenance-mode --update %t`"
	c.Supervisor, c.Steps = pacemaker, fmt.Sprintf(mode+"; `crm_resource --wait`; `%s`; "+mode, true, restart, false)
	// PAF has a copy of the data on each node. With the others, a file system of its own may move to another node.
	c.Roams = r.Type != "pgsqlms" && slices.ContainsFunc([]string{c.ConfigFile, c.DataDir}, func(path string) bool {
		return path != "" && !d.files(c.Instance).SameDevice(path, "/etc/passwd")
	})
}

func (pacemakerLauncher) runs(c *Cluster) bool { return c.Supervisor == pacemaker }

func (pacemakerLauncher) abilities(c *Cluster) Abilities {
	return Abilities{Name: pacemaker, Roams: c.Roams, StartHook: !c.ByHand && c.Unit != ""}
}

// resource is a primitive, or a template of one, in Pacemaker's configuration.
type resource struct {
	Class      string `xml:"class,attr"`
	Type       string `xml:"type,attr"`
	Parameters []struct {
		Name  string `xml:"name,attr"`
		Value string `xml:"value,attr"`
	} `xml:"instance_attributes>nvpair"`
}

func (r resource) isService() bool { return r.Class == "systemd" || r.Class == "service" }

func (r resource) unit() string { return strings.TrimSuffix(r.Type, ".service") + ".service" }

// directories are those that the resource calls its server's data or configuration directory.
func (r resource) directories() (dirs []string) {
	for _, p := range r.Parameters {
		if p.Name == "pgdata" || p.Name == "datadir" {
			dirs = append(dirs, p.Value)
		}
	}
	if dirs == nil && (r.Type == "pgsql" || r.Type == "pgsqlms") {
		return []string{"/var/lib/pgsql/data"}
	}
	return dirs
}

// resourceOf goes by Pacemaker's configuration first: a server that is stopped, or that was restarted by hand in
// maintenance mode, shows no sign of it. The signs serve where Pacemaker does not answer.
func (d *discovery) resourceOf(c *Cluster) (resource, bool) {
	own := resource{Class: "systemd", Type: c.Unit}
	for _, r := range d.pacemakerResources() {
		switch {
		// Debian's postgresql.service stands for all its clusters.
		case r.isService() && (r.unit() == c.Unit || r.unit() == "postgresql.service" && c.Debian != "" && c.AtBoot):
			return own, true
		case slices.ContainsFunc(r.directories(), func(dir string) bool {
			return d.isDataDir(c, dir) || filepath.Join(dir, "postgresql.conf") == c.ConfigFile
		}):
			return r, true
		}
	}
	switch p := c.process; {
	case p == nil:
		return resource{}, false
	case p.service != "" && d.Root.Exists(filepath.Join("/run/systemd/system", p.service+".d", "50-pacemaker.conf")):
		return resource{Class: "systemd", Type: p.service}, true
	default:
		return resource{Type: p.getenv("OCF_RESOURCE_TYPE")}, p.getenv("OCF_RESOURCE_INSTANCE") != "" ||
			p.service == "pacemaker.service" || p.service == "pacemaker_remote.service"
	}
}

// askPacemaker lists the resources, on a remote node too. There are none if Pacemaker is not running.
func (d *discovery) askPacemaker() []resource {
	if command.Find(d.Root, "cibadmin") == "" {
		return nil
	}
	result, _ := d.Run.Run(d.ctx, command.Spec{Args: []string{"cibadmin", "--query", "--scope", "resources"}})
	return parseResources(result.Stdout)
}

// parseResources finds them at any depth, since groups and clones nest.
func parseResources(configuration string) (resources []resource) {
	decoder := xml.NewDecoder(strings.NewReader(configuration))
	for {
		token, err := decoder.Token()
		if err != nil {
			return resources
		}
		var r resource
		if start, ok := token.(xml.StartElement); ok && (start.Name.Local == "primitive" || start.Name.Local == "template") &&
			decoder.DecodeElement(&r, &start) == nil {
			resources = append(resources, r)
		}
	}
}
