package container

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/safefile"
)

var (
	engineID   = regexp.MustCompile(`(libpod|docker)[-/]([0-9a-f]{64})`)
	machineIDs = regexp.MustCompile(`/(?:lxc\.payload\.|lxc/|systemd-nspawn@|machine-)([^/]+?)(?:\.service|\.scope)?(?:/|\n)`)
)

// shortID is how much of an id the engines print.
const shortID = 12

// name goes by its cgroup, which each engine names in its own way.
func name(root safefile.Root, p cluster.Postmaster, groups kernel.Cgroups) string {
	paths := strings.Join(slices.Sorted(maps.Values(groups)), "\n") + "\n"
	hostname := p.Env.Get("HOSTNAME")
	engine := engineID.FindStringSubmatch(paths)
	machine := machineIDs.FindStringSubmatch(paths)
	switch {
	case strings.Contains(paths, "kubepods") && hostname != "":
		return "pod " + hostname
	case engine != nil && engine[1] == "libpod":
		return "podman container " + cmp.Or(podmanName(root, engine[2]), engine[2][:shortID])
	case engine != nil:
		return "Docker container " + cmp.Or(dockerName(root, engine[2]), engine[2][:shortID])
	case machine != nil:
		return "container " + machine[1]
	}
	return fmt.Sprint("the container of process ", p.PID)
}

// podmanName is "" for a rootless container, and where the storage is elsewhere.
func podmanName(root safefile.Root, id string) string {
	for _, list := range root.Glob("/var/lib/containers/storage/*-containers/*containers.json") {
		var all []struct {
			ID    string   `json:"id"`
			Names []string `json:"names"`
		}
		_ = json.Unmarshal([]byte(root.Text(list)), &all) // its id names it too
		for _, c := range all {
			if c.ID == id && len(c.Names) > 0 {
				return c.Names[0]
			}
		}
	}
	return ""
}

func dockerName(root safefile.Root, id string) string {
	var config struct {
		Name string `json:"Name"`
	}
	_ = json.Unmarshal([]byte(root.Text("/var/lib/docker/containers/"+id+"/config.v2.json")), &config) // its id names it too
	return strings.TrimPrefix(config.Name, "/")
}
