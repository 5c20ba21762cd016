package host

import (
	"os"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func wantNoSecret(t *testing.T, r rig.Report) {
	t.Helper()
	if strings.Contains(r.Stdout+r.Stderr, rig.Secret) {
		t.Fatalf("the output shows the secret:\n%s\n%s", r.Stdout, r.Stderr)
	}
}

func TestALinkToRootsFileIsNeitherFollowedNorShown(t *testing.T) {
	const rootsFile, content = "/var/lib/private/huge.conf", "huge_pages = try # " + rig.Secret + "\n"
	for name, swap := range map[string]string{
		"file":   `ln -sf /var/lib/private/huge.conf "$1/conf.d/huge.conf"`,
		"folder": `mv "$1/conf.d" "$1/was"; ln -s /var/lib/private "$1/conf.d"`,
	} {
		for _, when := range []string{"apply", "rollback"} {
			t.Run(name+" before "+when, func(t *testing.T) {
				c := running(t)
				c.Write("conf.d/huge.conf", "huge_pages = try\n")
				c.Set("include 'conf.d/huge.conf'")
				rig.Write(t, rootsFile, content)
				rig.Must(t, os.Chmod(rootsFile, 0o600))
				if when == "rollback" {
					apply(t).Want(0, "applied")
				}
				rig.Sh(t, swap, c.DataDir)

				pid := c.PID()
				wantNoSecret(t, rig.Pghuge(t, when, "--yes", "--log-level=trace").Want(1, "refused"))
				rig.Equal(t, "root's file", rig.Read(t, rootsFile), content)
				rig.Equal(t, "the postmaster", c.PID(), pid)
			})
		}
	}
}

func TestAFileThatOnlyRootMayWriteIsNotEdited(t *testing.T) {
	c := running(t)
	rig.Sh(t, `cd "$1"; chown root: postgresql*.conf; chmod 644 postgresql*.conf`, c.DataDir)
	defer untouched(t, c)()
	apply(t).WantRefusal("config-read-only", c.Config, "edit_config")
}

func TestAFIFOInPlaceOfAnIncludeIsRefused(t *testing.T) {
	c := running(t)
	rig.Sh(t, `mkfifo -m 666 "$1/pipe"`, c.DataDir)
	c.Set("include 'pipe'")
	apply(t).WantRefusal("sizing-failed", "FIFO")
}

func TestAStrangersServerNeitherCountsNorRuns(t *testing.T) {
	c := running(t)
	stranger := rig.NewCluster(t, "unix_socket_directories = '/dev/shm'")
	stranger.User, stranger.Log = "nobody", stranger.DataDir+"/log"
	rig.Sh(t, `chown -R nobody: "$1"`, stranger.DataDir)
	stranger.Start()
	// Loading this would fail, and so show that the stranger's server had been run.
	stranger.Set("shared_buffers = 100GB", "shared_preload_libraries = planted")
	startContained(t, rig.NewCluster(t))

	report := apply(t).Want(0, "applied").WantFinding("info", "other-owner").WantFinding("info", "in-container")
	rig.Equal(t, "the clusters", len(report.Clusters), 1)
	rig.Equal(t, "the pool", rig.Pool(t), report.Cluster(c.DataDir).PagesNeeded)
	rig.Equal(t, "a word of the stranger's library", strings.Contains(report.Stdout, "planted"), false)
}

func TestNoPasswordLeavesItsFile(t *testing.T) {
	rig.Real(t)
	conninfo := "primary_conninfo = 'host=db password=" + rig.Secret + "'"
	c := rig.NewCluster(t, conninfo, "huge_pages = try", conninfo).
		Start("-c 'archive_command=PGPASSWORD=" + rig.Secret + " true'")
	wantNoSecret(t, plan(t, "--out", "/var/lib/plan.json", "--log-level=trace").Want(0, "planned"))
	wantNoSecret(t, apply(t, "--log-level=trace").Want(0, "applied"))
	wantNoSecret(t, rig.Pghuge(t, "history"))
	rig.Equal(t, "the secret in the saved plan", strings.Contains(rig.Read(t, "/var/lib/plan.json"), rig.Secret), false)
	rig.Equal(t, "what others may read of the journal", rig.Sh(t, "find /var/lib/pghuge /run/pghuge -perm /077"), "")
	wantNoSecret(t, rollback(t, "--log-level=trace").Want(0, "applied"))

	c.Set("primary_conninfo = host=db password=" + rig.Secret)
	wantNoSecret(t, plan(t).Want(1, "refused"))
}

func TestAStateDirectoryThatOthersControlIsRefused(t *testing.T) {
	c := running(t)
	defer untouched(t, c)()
	apply(t, "--state-dir", "/var/lib/postgresql/state").Want(1, "refused").
		WantError("journal-unusable", "/var/lib/postgresql")
}
