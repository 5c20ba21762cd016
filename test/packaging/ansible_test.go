//go:build packages

package packaging

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/test/rig"
)

// fleet is three hosts whose pghuge is testdata/stand-in.sh. The first is the leader.
type fleet struct {
	*Controller
	dir string
}

func newFleet(t *testing.T, spoilers ...string) fleet {
	t.Parallel()
	dir := t.TempDir()
	for _, host := range []string{"a", "b", "c"} {
		rig.Must(t, os.Symlink(rig.Repo()+"/test/packaging/testdata/stand-in.sh", dir+"/"+host))
	}
	for _, file := range append(spoilers, "log") {
		rig.Write(t, dir+"/"+file, "")
	}
	rig.Write(t, dir+"/leader", "a\n")
	return fleet{NewController(t, `[patroni]
a
b
c
[postgresql:children]
patroni
[all:vars]
ansible_connection=local
ansible_become=false
pghuge_executable=`+dir+`/{{ inventory_hostname }}
`), dir}
}

func (f fleet) wantLog(want string) {
	f.t.Helper()
	rig.Equal(f.t, "what happened", strings.Join(strings.Fields(rig.Read(f.t, f.dir+"/log")), " "), want)
}

func extraVars(t *testing.T, vars map[string]any) string {
	text, err := json.Marshal(vars)
	rig.Must(t, err)
	return "--extra-vars=" + string(text)
}

func TestPatroniReplicasGoOneAtATimeAndThenTheLeader(t *testing.T) {
	f := newFleet(t)
	const order = "begin:b end:b begin:c end:c switchover:a begin:a end:a"
	f.Play("pghuge.postgresql.patroni").WantChanged(4).WantText("[WARNING]: 17/main: a restart is owed [restart-owed]")
	f.wantLog(order)
	f.Play("pghuge.postgresql.patroni").WantChanged(0)
	f.wantLog(order)
}

func TestPatroniDoesNotSwitchOverAfterARefusal(t *testing.T) {
	f := newFleet(t, "c.refuses")
	f.Play("pghuge.postgresql.patroni").WantExit(2).WantText("17/main: no room [over-budget] Add RAM.")
	f.wantLog("begin:b end:b")
}

func TestPatroniDoesNotGoPastAReplicaThatOwesItsRestart(t *testing.T) {
	f := newFleet(t, "b.stuck")
	f.Play("pghuge.postgresql.patroni").WantExit(2).WantText("no leader is switched over")
	f.wantLog("")
}

func TestPatroniTakesNoOtherChoiceForTheLeader(t *testing.T) {
	f := newFleet(t)
	f.Play("pghuge.postgresql.patroni", "-e", "pghuge_patroni_leader=switchover").WantExit(2).
		WantText("Leave them out of --extra-vars")
	f.wantLog("")
}

func TestARollingRunStopsAtTheFirstFailure(t *testing.T) {
	f := newFleet(t, "b.refuses")
	rig.Write(t, f.dir+"/leader", "none\n")
	f.Play(rolling).WantExit(2)
	f.wantLog("begin:a end:a")
}

func TestOptionsReachPghugeAsText(t *testing.T) {
	f := newFleet(t)
	vars := map[string]any{
		"pghuge_clusters": []string{"--all", "17/main"}, "pghuge_pgdata": []string{"/srv/my $HOME; `id` *"},
		"pghuge_page_size": "1GB", "pghuge_at_boot": true, "pghuge_no_restart": true, "pghuge_patroni_leader": "restart",
		"pghuge_when_busy": "proceed", "pghuge_accept": []string{"$libdir/x", "port"}, "pghuge_reason": "--all CHG-7: it's $HOME",
	}
	const common = "--json|--yes|--cluster=--all|--cluster=17/main|--pgdata=/srv/my $HOME; " +
		"`id` *|--no-restart|--patroni-leader=restart|--when-busy=proceed|--accept=$libdir/x|--accept=port|--reason=--all CHG-7: it's $HOME|"
	for state, want := range map[string]string{"present": "apply|" + common + "--at-boot|--page-size=1GB|",
		"absent": "rollback|--all|" + common} {
		vars["pghuge_state"] = state
		f.Play(rolling, "--limit=b", extraVars(t, vars)).WantExit(0)
		rig.Equal(t, "the arguments", strings.ReplaceAll(rig.Read(t, f.dir+"/b.args"), "\n", "|"), want)
	}
}

// sandboxed is a controller whose one host has no cluster, and private /etc and /var/lib.
func sandboxed(t *testing.T) *Controller {
	t.Parallel()
	if os.Geteuid() != 0 {
		rig.Lacks(t, "root")
	}
	c := NewController(t, "[postgresql]\nhere ansible_connection=local ansible_become=false\n")
	c.Wrapper = []string{rig.Repo() + "/scripts/sandbox.sh", "--without-pool"}
	return c
}

func TestThePolicyIsWrittenAsTextAndOnlyIfValid(t *testing.T) {
	c := sandboxed(t)
	const name = "it's \"17\" \\ é😀 # ] = true"
	rig.Write(t, c.Dir+"/play.yml", `
- hosts: here
  gather_facts: false
  module_defaults:
    pghuge.postgresql.pghuge: {executable: "{{ binary }}"}
  tasks:
    - pghuge.postgresql.pghuge: {policy: "{{ good }}"}
      loop: [1, 2]
      register: runs
    - assert: {that: "runs.results | map(attribute='changed') | list == [true, false]"}
    - pghuge.postgresql.pghuge: {policy: "{{ item }}"}
      loop: [{pool: {hedroom: 5%}}, {pool: {"headroom = '1GB'\npage_size": 2MB}}, {headroom: 5%}]
      register: runs
      ignore_errors: true
    - assert: {that: "runs.results | reject('failed') | list == [] and runs.results | select('changed') | list == []"}
    - command: cp /etc/pghuge/pghuge.toml "{{ playbook_dir }}"
`)
	// Behind su or doas, nothing tells pghuge whose directory this is.
	rig.Sh(t, `install -d -o nobody "$1/login"`, c.Dir)
	c.Play("play.yml", extraVars(t, map[string]any{
		"binary": unpack(t, "*_amd64.deb") + "/usr/bin/pghuge", "ansible_remote_tmp": c.Dir + "/login",
		"good": map[string]any{
			"pool": map[string]any{"max_memory_percent": 70}, "postgres": map[string]any{"edit_config": false},
			"discovery": map[string]any{"owners": []string{"pgsql"}},
			"cluster":   []any{map[string]any{"name": name, "skip": true}},
		},
	})).WantExit(0).WantText("hedroom", "headroom must be a mapping")

	policy, err := config.Parse([]byte(rig.Read(t, c.Dir+"/pghuge.toml")))
	rig.Must(t, err)
	rig.Equal(t, "the cluster", policy.Clusters[0], config.ClusterPolicy{Name: name, Skip: true})
	rig.Equal(t, "max_memory_percent", policy.MaxMemoryPercent, 70)
	rig.Equal(t, "edit_config", policy.EditConfig, false)
	rig.Equal(t, "the owner", policy.Owners[0], "pgsql")
}

func TestCheckModePlansFromAnRPMThatIsNotInstalled(t *testing.T) {
	c := sandboxed(t)
	c.Play(rolling, "--check", "-e", "pghuge_executable=/nowhere/pghuge", "-e",
		"pghuge_package="+built(t, "*.x86_64.rpm")).
		WantChanged(1).WantText("[no-cluster")
}

func TestAHostThatNeverHadPghugeHasNothingToUndo(t *testing.T) {
	sandboxed(t).Play(rolling, "-e", "pghuge_executable=/nowhere/pghuge pghuge_state=absent").WantChanged(0)
}

func TestAnsibleLintFindsNothing(t *testing.T) {
	t.Parallel()
	Need(t, "ansible-lint")
	c := NewController(t, "")
	// On a copy, as it leaves caches where it runs.
	rig.Sh(t, `cp -r "$1/packaging/ansible" "$2/source"`, rig.Repo(), c.Dir)
	c.Run("ansible-doc", "pghuge.postgresql.pghuge").WantExit(0).WantText("patroni_leader")
	c.Run("env", "--chdir=source", "ansible-lint", "--offline", "--strict", "--nocolor").WantExit(0)
}
