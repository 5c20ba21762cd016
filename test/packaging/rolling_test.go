//go:build packages

package packaging

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

const (
	rolling = "pghuge.postgresql.rolling"
	// The stand-in's leader is restarted only with this.
	restartLeader = "--extra-vars=pghuge_patroni_leader=restart"
)

func TestARollingRunWaitsForEachStandbyToStreamAgain(t *testing.T) {
	f := newFleet(t)
	rig.Write(t, f.dir+"/b.lags", "2\n")
	f.Play(rolling, restartLeader, "-e", "pghuge_serial=100%").WantChanged(3)
	f.wantLog("begin:b end:b streams:b begin:c end:c begin:a end:a streams:b")
}

func TestARollingRunStopsAtAStandbyThatDoesNotStreamAgain(t *testing.T) {
	f := newFleet(t)
	rig.Write(t, f.dir+"/b.lags", "1000\n")
	f.Play(rolling, restartLeader, "-e", "pghuge_health_timeout=0").WantExit(2).WantText("is not streaming")
	f.wantLog("begin:b end:b")
}

func TestARollingRunChangesNothingWhileAHostIsUnreachable(t *testing.T) {
	f := newFleet(t)
	// ssh exits with 255 when it cannot connect.
	rig.Write(t, f.dir+"/ssh", "#!/bin/sh\nexit 255\n")
	rig.Must(t, os.Chmod(f.dir+"/ssh", 0o755))
	rig.Write(t, f.Dir+"/host_vars/a.yml", "{ansible_connection: ssh, ansible_ssh_executable: "+f.dir+"/ssh}")
	out := f.Play(rolling, restartLeader).WantText("UNREACHABLE")
	rig.Equal(t, "a failure", out.code != 0, true)
	f.wantLog("")
}

// survey is a host's variables, for clusters such as "P1 S2": the primary of one database and a standby of another.
func survey(clusters string, more map[string]any) map[string]any {
	list := []any{}
	for _, name := range strings.Fields(clusters) {
		role := map[byte]string{'P': "primary", 'S': "standby"}[name[0]]
		list = append(list, map[string]any{"data_dir": name, "running": true,
			"replication": map[string]any{"role": role, "system_identifier": name[1:]}})
	}
	report := map[string]any{"clusters": list}
	for key, value := range more {
		report[key] = value
	}
	return map[string]any{"pghuge_survey": report, "pghuge_asking": map[string]any{"clusters": nil, "pgdata": nil}}
}

// pass is one of the two that the filter restart_order returns.
type pass struct {
	Hosts   []string
	Batches []int
	Parts   map[string][][]string
}

// String is the batches, with each host's runs of pghuge unless that is just one, on the whole host.
func (p pass) String() string {
	var batches []string
	for _, size := range p.Batches {
		var batch []string
		for _, host := range p.Hosts[:size] {
			batch = append(batch, host+strings.TrimPrefix(fmt.Sprint(p.Parts[host]), "[[]]"))
		}
		batches, p.Hosts = append(batches, strings.Join(batch, "+")), p.Hosts[size:]
	}
	return strings.Join(batches, " ")
}

func TestTheOrderOfHosts(t *testing.T) {
	t.Parallel()
	const twoTrios = "P1,S1,S1,P2,S2,S2"
	missing := map[string]any{"findings": []any{map[string]any{"id": "cluster-missing", "message": "no 17/mian"}}}
	cases := []struct {
		name, hosts      string
		serial, together any
		more             map[string]any
		want             string
	}{
		{"one at a time", twoTrios, 1, 1, nil, "b c e f; a d"},
		{"a batch has one copy of a database", twoTrios, "6", 1, nil, "b+e c+f; a+d"},
		{"standbys together when asked", twoTrios, "100%", "2", nil, "b+c+e+f; a+d"},
		{"a list of sizes", "P1,P2,P3,P4,P5,P6", []any{1, "50%"}, 1, nil, "; a b+c+d e+f"},
		{"clones without standbys", "P1,P1,", 0, 1, nil, "; a+b+c"},
		{"crossed pairs", "P1 S2,S1 P2", 2, 1, nil, "a[[S2]] b[[S1]]; a b"},
		{"two primaries on a host", "P1 P2 P3,S1 S2", 1, 1, nil, "b; a[[P1] []]"},
		{"an old pghuge alone", "P1", 1, 1, map[string]any{"outdated": true}, "; a"},
		{"an old pghuge among others", "P1,S1", 1, 1, map[string]any{"outdated": true}, "too old"},
		{"a stray policy entry", "P1,S1", 1, 1, missing, "b; a"},
		{"a stray policy entry where clusters must be named", "P1 S2", 1, 1, missing, "no 17/mian"},
		{"a bad size", "P1", "many", 1, nil, "give a number"},
		{"no standby at a time", "P1", 1, 0, nil, "give a number from 1 up"},
	}
	var inputs []any
	for _, c := range cases {
		var names []string
		hosts := map[string]any{}
		for i, clusters := range strings.Split(c.hosts, ",") {
			names = append(names, string(rune('a'+i)))
			hosts[names[i]] = survey(clusters, c.more)
		}
		inputs = append(inputs, []any{names, hosts, c.serial, c.together})
	}
	text, err := json.Marshal(inputs)
	rig.Must(t, err)
	Need(t, "ansible-playbook")
	lines := strings.Split(rig.Sh(t, `cd "$1"; LC_ALL=C.UTF-8 /usr/bin/python3 -B -c "$2" "$3"`,
		rig.Repo()+"/packaging/ansible/plugins/filter", `
import json, sys
from restart_order import AnsibleFilterError, restart_order
for arguments in json.loads(sys.argv[1]):
    try:
        print(json.dumps(restart_order(*arguments)))
    except AnsibleFilterError as error:
        print(error)
`, string(text)), "\n")
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if !strings.Contains(c.want, ";") {
				wantParts(t, "the error", lines[i], c.want)
				return
			}
			var order struct{ Standbys, Primaries pass }
			rig.Must(t, json.Unmarshal([]byte(lines[i]), &order))
			rig.Equal(t, "the order", fmt.Sprint(order.Standbys, "; ", order.Primaries), c.want)
		})
	}
}

func TestARaisedLimitIsAcceptedOnlyWhereEveryStandbyHasEnough(t *testing.T) {
	t.Parallel()
	// A server is its role, its max_connections now and at the next start, and how many follow it from elsewhere.
	server := func(host, role string, now, next, followers int) map[string]any {
		return map[string]any{"item": host, "clusters": []any{map[string]any{"data_dir": "/d", "running": true,
			"replication": map[string]any{
				"role": role, "system_identifier": "1", "streaming": true, "standbys_elsewhere": followers,
				"limits": map[string]int{"max_connections": now}, "next_limits": map[string]int{"max_connections": next},
			}}}}
	}
	primary := server("a", "primary", 100, 200, 1)
	enough := server("b", "standby", 200, 200, 0)
	cases := []struct {
		name, want string
		checks     []any
	}{
		{"enough", "max_connections", []any{primary, enough}},
		{"enough only in its files", "", []any{primary, server("b", "standby", 100, 200, 0)}},
		{"a standby outside the play", "", []any{server("a", "primary", 100, 200, 2), enough}},
		{"a cascade", "max_connections", []any{primary, server("c", "standby", 300, 300, 1), enough}},
		{"a cascade that leaves the play", "", []any{primary, server("b", "standby", 200, 200, 1)}},
		{"another cluster lowers it", "", []any{primary, server("a", "primary", 100, 10, 0), enough}},
		{"a host that was not asked", "", []any{primary, map[string]any{"item": "b", "skipped": true}}},
	}
	Need(t, "/usr/bin/python3")
	for _, c := range cases {
		text, err := json.Marshal(c.checks)
		rig.Must(t, err)
		rig.Equal(t, c.name, rig.Sh(t, `cd "$1"; /usr/bin/python3 -B -c "$2" "$3"`, rig.Repo()+"/packaging/ansible/plugins/filter",
			"import json, sys, covered_limits; print(*covered_limits.covered_limits(json.loads(sys.argv[1]), 'a', []))", string(text)), c.want)
	}
}
