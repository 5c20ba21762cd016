package pacemaker

import (
	"encoding/xml"
	"strings"
)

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

// parseResources finds the resources at any depth, since groups and clones nest.
func parseResources(configuration string) (resources []resource) {
	decoder := xml.NewDecoder(strings.NewReader(configuration))
	for {
		token, err := decoder.Token()
		if err != nil {
			return resources
		}
		start, _ := token.(xml.StartElement)
		if start.Name.Local != "primitive" && start.Name.Local != "template" {
			continue
		}
		var r resource
		if err := decoder.DecodeElement(&r, &start); err == nil {
			resources = append(resources, r)
		}
	}
}
