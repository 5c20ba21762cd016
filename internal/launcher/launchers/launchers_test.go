package launchers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/control"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/systemd"
	"github.com/pghuge/pghuge/test/rig"
)

var errNoAnswer = errors.New("no answer")

// faults is a systemd that does not answer, and programs that all fail. It notes what it was asked to do.
type faults struct {
	systemd.Manager
	asked []string
}

func (*faults) State(context.Context, string) (systemd.State, error) {
	return systemd.State{}, errNoAnswer
}

func (f *faults) Queue(_ context.Context, _ systemd.Verb, unit string) error {
	f.asked = append(f.asked, unit)
	return nil
}

func (f *faults) Run(_ context.Context, spec command.Spec) (command.Result, error) {
	f.asked = append(f.asked, spec.Args[0])
	return command.Result{}, errNoAnswer
}

// hostWith has a stopped cluster in /data, and these files. A name that ends in a slash is a directory.
func hostWith(t *testing.T, files map[string]string) machine.Host {
	dir, err := os.MkdirTemp("", "pghuge-tree-")
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, os.RemoveAll(dir)) })
	rig.Must(t, os.Chmod(dir, 0o755))
	rig.Write(t, dir+"/data/PG_VERSION", "17\n")
	rig.Write(t, dir+"/proc/1/comm", "init\n")
	for path, content := range files {
		if strings.HasSuffix(path, "/") {
			rig.Must(t, os.MkdirAll(dir+path, 0o755))
		} else {
			rig.Write(t, dir+path, content)
		}
	}
	if os.Geteuid() == 0 {
		rig.Sh(t, `chown -R nobody "$1/data"`, dir)
	}
	return machine.Host{Root: safefile.Root{Dir: dir}, Run: &faults{}}
}

func TestARestartIsDeclinedWhereItIsNotSureWhatRunsTheCluster(t *testing.T) {
	const unitFile = "/etc/systemd/system/shop.service"
	for name, test := range map[string]struct {
		files      map[string]string
		unit, want string
		systemd    systemd.Manager
	}{
		"its unit can be read":    {files: map[string]string{unitFile: "[Service]\n"}, unit: "shop"},
		"its unit cannot be read": {files: map[string]string{unitFile + "/": ""}, unit: "shop", want: "cannot read the unit"},
		"systemd does not answer": {
			files: map[string]string{unitFile: "[Service]\n"}, unit: "shop", systemd: &faults{}, want: "systemd does not answer",
		},
		"Pacemaker is only installed": {files: map[string]string{"/usr/sbin/cibadmin": ""}},
		"Pacemaker does not answer": {
			files: map[string]string{"/usr/sbin/cibadmin": "", "/proc/7/comm": "pacemakerd\n"}, want: "does not list its resources",
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := hostWith(t, test.files)
			h.Systemd = test.systemd
			found, _, err := Discover(t.Context(), h, cluster.Query{Named: []cluster.Hint{{DataDir: "/data", Unit: test.unit}}})
			rig.Must(t, err)
			got := RestartOption(found.Clusters[0], cluster.RestartPolicy{}).Declined
			if (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
				t.Errorf("it is declined with %q, want %q", got, test.want)
			}
		})
	}
}

func TestAPatroniUnitThatCannotBeReadIsReported(t *testing.T) {
	h := hostWith(t, map[string]string{"/etc/systemd/system/patroni.service/": ""})
	found, _, err := Discover(t.Context(), h, cluster.Query{})
	rig.Must(t, err)
	if len(found.Ignored) != 1 || found.Ignored[0].What != "patroni.service" || found.Ignored[0].Why != cluster.Unusable {
		t.Errorf("got %+v", found.Ignored)
	}
}

func controlOf(h machine.Host, launcher cluster.Launcher) control.Control {
	i := cluster.Instance{DataDir: "/data", Unit: "shop.service", Launcher: launcher}
	return control.Control{Host: h, Instance: i, Driver: Driver(i), Waiting: func(string) {}}
}

func TestALauncherOfALaterReleaseIsNotTakenForPgCtl(t *testing.T) {
	f := &faults{}
	c := controlOf(machine.Host{Root: safefile.Root{Dir: t.TempDir()}, Run: f}, "kubelet")
	_, startErr := c.Start(t.Context())
	_, restartErr := c.Restart(t.Context())
	for _, err := range []error{startErr, restartErr, c.Stop(t.Context())} {
		if !strings.Contains(fmt.Sprint(err), `"kubelet"`) {
			t.Errorf("got %v", err)
		}
	}
	rig.Equal(t, "the programs that were run", len(f.asked), 0)
	option := RestartOption(&cluster.Cluster{Instance: c.Instance}, cluster.RestartPolicy{})
	rig.Equal(t, "a restart being declined", option.Declined != "", true)
}

func TestNoJobIsQueuedWhileSystemdDoesNotAnswer(t *testing.T) {
	f := &faults{}
	c := controlOf(machine.Host{Root: safefile.Root{Dir: t.TempDir()}, Run: f, Systemd: f}, cluster.BySystemd)
	server := &cluster.Server{PID: 7}
	_, restartErr := c.Driver.Restart(t.Context(), c, server)
	_, startErr := c.Start(t.Context())
	for _, err := range []error{restartErr, startErr, c.Driver.Stop(t.Context(), c, server)} {
		if !strings.Contains(fmt.Sprint(err), errNoAnswer.Error()) {
			t.Errorf("got %v", err)
		}
	}
	rig.Equal(t, "the jobs and programs", len(f.asked), 0)
}

func TestAClusterIsNotIdleWhereProcessesCannotBeListed(t *testing.T) {
	c := controlOf(machine.Host{Root: safefile.Root{Dir: t.TempDir()}}, cluster.ByPgCtl)
	if err := c.AwaitIdle(t.Context()); !strings.Contains(fmt.Sprint(err), "cannot list processes") {
		t.Errorf("got %v", err)
	}
}
