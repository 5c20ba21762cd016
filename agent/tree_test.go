package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

// tree is a host made of files, for layouts and processors that cannot be had for real.
type tree struct {
	t     *testing.T
	dir   string
	owner string
}

func newTree(t *testing.T, defaultKB int, otherKB ...int) *tree {
	me, err := user.Current()
	rig.Must(t, err)
	h := &tree{t: t, owner: me.Username}
	if os.Geteuid() == 0 {
		h.owner = "nobody"
	}
	h.dir, err = os.MkdirTemp("", "pghuge-tree-")
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, os.RemoveAll(h.dir)) })
	rig.Must(t, os.Chmod(h.dir, 0o755))
	h.write("/proc/meminfo", fmt.Sprintf("MemTotal: 67108864 kB\nMemAvailable: 60000000 kB\nHugepagesize: %d kB\n", defaultKB))
	for _, kB := range append(otherKB, defaultKB) {
		for _, name := range []string{"nr", "free", "resv", "surplus", "nr_overcommit"} {
			h.write(fmt.Sprintf("/sys/kernel/mm/hugepages/hugepages-%dkB/%s_hugepages", kB, name), "0\n")
		}
	}
	return h
}

func (h *tree) write(path, content string) { rig.Write(h.t, h.dir+path, content) }

// addUnit adds a stopped cluster with an enabled unit of the shape that PGDG and RHEL ship.
func (h *tree) addUnit(name, binDir, dataDir string, version int) {
	h.write("/usr/lib/systemd/system/"+name, "[Service]\nUser="+h.owner+"\nEnvironment=PGDATA=/var/lib/pgsql/unused\nExecStart="+binDir+"/postmaster -D ${PGDATA}\n")
	h.write("/etc/systemd/system/"+name+".d/override.conf", "[Service]\nEnvironment=PGDATA="+dataDir+"\n")
	h.write(dataDir+"/PG_VERSION", fmt.Sprintln(version))
	h.write(dataDir+"/global/pg_control", "")
	h.write(dataDir+"/postgresql.conf", "shared_buffers = 4GB\n")
	rig.Sh(h.t, `mkdir -p "$1/etc/systemd/system/multi-user.target.wants"; ln -s "/usr/lib/systemd/system/$2" "$_/"; chown -R "$3" "$1$4"`,
		h.dir, name, h.owner, dataDir)
}

// Run plays postgres, with a segment of 4,300 MiB.
func (h *tree) Run(_ context.Context, spec command.Spec) (command.Result, error) {
	switch args := strings.Join(spec.Args, " "); {
	case strings.Contains(args, "-C huge_pages"):
		return command.Result{Stdout: "on\n"}, nil
	case strings.Contains(args, "debug3"):
		return command.Result{Stderr: fmt.Sprintf("DEBUG:  invoking IpcMemoryCreate(size=%d)\n", 4300<<20)}, errors.New("exit status 1")
	}
	return command.Result{Stderr: "LOG:  startup process exited\n"}, errors.New("exit status 1")
}

func (h *tree) pghuge(args ...string) rig.Report {
	h.t.Helper()
	// The kernel grants whatever is asked.
	root := safefile.Root{Dir: h.dir, Around: func(path string, change func() error) error {
		err := change()
		if filepath.Base(path) == "nr_hugepages" {
			h.write(filepath.Dir(path)+"/free_hugepages", rig.Read(h.t, h.dir+path))
		}
		return err
	}}
	var out strings.Builder
	code := run(h.t.Context(), world{root: root, runner: h, stdout: &out, stderr: io.Discard}, append(args, "--json"))
	return rig.ParseReport(h.t, code, out.String(), "")
}

func TestThePGDGAndRHELLayoutsAreFoundWhileStopped(t *testing.T) {
	h := newTree(t, 2048)
	h.addUnit("postgresql-15.service", "/usr/pgsql-15/bin", "/var/lib/pgsql/15/data", 15)
	h.addUnit("postgresql.service", "/usr/bin", "/var/lib/pgsql/data", 13)
	h.write("/usr/lib/systemd/system/postgresql-16.service", "[Service]\nUser="+h.owner+"\nExecStart=/usr/pgsql-16/bin/postgres -D /var/lib/pgsql/16/data\n")

	report := h.pghuge("apply", "--yes").Want(0, "applied").WantSteps("pool file setting setting")
	rig.Equal(t, "the clusters, without the one that initdb has not made", len(report.Clusters), 2)
	rig.Equal(t, "the PGDG data directory", report.Cluster("postgresql-15").DataDir, "/var/lib/pgsql/15/data")
	rig.Equal(t, "the RHEL version", report.Cluster("postgresql").Version, 13)
	rig.Equal(t, "the pool", report.Pools[0].Current, 4300)
	h.pghuge("rollback", "--yes").Want(0, "applied")
	rig.Equal(t, "the settings", rig.Read(t, h.dir+"/var/lib/pgsql/data/postgresql.conf"), "shared_buffers = 4GB\n")
}

func TestTheDefaultPageSizeIsReadAndNotAssumed(t *testing.T) {
	for name, test := range map[string]struct {
		defaultKB int
		otherKB   []int
		count     string
	}{
		"default_hugepagesz=1G":     {1 << 20, []int{2048}, "= 5\n"},
		"arm64 with 64K base pages": {512 << 10, []int{2048, 16 << 20}, "= 9\n"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newTree(t, test.defaultKB, test.otherKB...)
			h.addUnit("postgresql-17.service", "/usr/pgsql-17/bin", "/var/lib/pgsql/17/data", 17)
			if test.defaultKB != 1<<20 {
				h.pghuge("plan", "--page-size", "1GB").WantRefusal("page-size-unusable", "2MB, 512MB, 16GB")
			}
			h.pghuge("apply", "--yes").Want(0, "applied")
			rig.Equal(t, "the count in sysctl", strings.Contains(rig.Read(t, h.dir+"/etc/sysctl.d/zz-pghuge.conf"), "vm.nr_hugepages "+test.count), true)
			rig.Equal(t, "the 2MB pool", rig.Read(t, h.dir+"/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"), "0\n")
		})
	}
}

func TestATunedProfilesCountIsDisabledAndComesBack(t *testing.T) {
	h := newTree(t, 2048)
	h.addUnit("postgresql-17.service", "/usr/pgsql-17/bin", "/var/lib/pgsql/17/data", 17)
	const profile, content = "/etc/tuned/db/tuned.conf", "[main]\n[sysctl]\nvm.nr_hugepages=100\n"
	h.write("/etc/systemd/system/multi-user.target.wants/tuned.service", "")
	h.write("/etc/tuned/active_profile", "db\n")
	h.write("/etc/tuned/tuned-main.conf", "reapply_sysctl = 0\n")
	h.write(profile, content)

	h.pghuge("apply", "--yes").Want(0, "applied").WantFinding("warning", "sysctl-conflict", profile+":3")
	h.pghuge("plan").Want(0, "unchanged")
	h.pghuge("rollback", "--yes").Want(0, "applied")
	rig.Equal(t, "the profile", rig.Read(t, h.dir+profile), content)
}

func TestNoClusterIsAWarningUnlessOneWasNamed(t *testing.T) {
	h := newTree(t, 2048)
	h.pghuge("apply", "--yes").Want(0, "unchanged").WantFinding("warning", "no-cluster")
	h.pghuge("apply", "--yes", "--cluster", "17/main").Want(1, "refused").WantError("cluster-not-found")
}

func TestTooManyClustersAreRefused(t *testing.T) {
	h := newTree(t, 2048)
	for i := range 501 {
		h.write(fmt.Sprintf("/etc/postgresql/17/c%d/postgresql.conf", i), "")
	}
	h.pghuge("plan").Want(1, "refused").WantError("failed", "more than 500 clusters")
}

func TestAPanicAsksForAPerson(t *testing.T) {
	h := newTree(t, 2048)
	h.addUnit("postgresql-17.service", "/usr/pgsql-17/bin", "/var/lib/pgsql/17/data", 17)
	var out strings.Builder
	root := safefile.Root{Dir: h.dir, Around: func(string, func() error) error { panic("a bug") }}
	code := run(t.Context(), world{root: root, runner: h, stdout: &out, stderr: io.Discard}, []string{"apply", "--yes", "--json"})
	rig.ParseReport(t, code, out.String(), "").Want(4, "needs_attention").WantError("panic", "a bug")
}
