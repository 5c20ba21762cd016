package agent

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/test/rig"
)

// fragmentedTree is a host that GRUB started, and whose kernel grants no huge pages.
type fragmentedTree struct{ *tree }

func newFragmentedTree(t *testing.T) fragmentedTree {
	h := fragmentedTree{newTree(t, 2048, 1<<20)}
	h.addUnit("postgresql-17.service", "/usr/pgsql-17/bin", "/var/lib/pgsql/17/data", 17)
	h.write("/proc/cmdline", "BOOT_IMAGE=/vmlinuz root=/dev/vda ro\n")
	h.write("/proc/sys/kernel/random/boot_id", "first\n")
	h.write("/usr/sbin/update-grub", "")
	h.write("/etc/default/grub", "GRUB_CMDLINE_LINUX= GRUB_CMDLINE_LINUX_DEFAULT=quiet\n")
	h.updateGrub()
	return h
}

// updateGrub sources the files as grub-mkconfig does.
func (h fragmentedTree) updateGrub() {
	h.write("/boot/grub/grub.cfg", rig.Sh(h.t, `
		for file in "$1"/etc/default/{grub,grub.d/*.cfg}; do if [ -e "$file" ]; then . "$file"; fi; done
		echo "### BEGIN /etc/grub.d/10_linux ###"
		echo "menuentry 'Debian' \$menuentry_id_option 'gnulinux-simple-x' {"
		echo "	linux /vmlinuz root=/dev/vda ro $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"
		echo "}"`, h.dir)+"\n")
}

func (h fragmentedTree) Run(ctx context.Context, spec command.Spec) (command.Result, error) {
	switch {
	case filepath.Base(spec.Args[0]) == "update-grub":
		h.updateGrub()
		return command.Result{}, nil
	case slices.Contains(spec.Args, "huge_page_size"):
		return command.Result{Stdout: "1048576\n"}, nil
	}
	return h.tree.Run(ctx, spec)
}

func (h fragmentedTree) pghuge(args ...string) rig.Report {
	h.t.Helper()
	root := safefile.Root{Dir: h.dir, Around: func(path string, change func() error) error {
		if filepath.Base(path) == "nr_hugepages" {
			return nil
		}
		return change()
	}}
	var out strings.Builder
	code := run(h.t.Context(), world{root: root, runner: h, stdout: &out, stderr: io.Discard}, append(args, "--json"))
	return rig.ParseReport(h.t, code, out.String(), "")
}

// files describes everything that a plan can edit.
func (h fragmentedTree) files() string {
	return rig.Sh(h.t, `cd "$1"; find boot etc var/lib/pgsql -type f -exec md5sum {} + | sort`, h.dir)
}

func TestASavedPlanWhosePagesFallShortIsUndoneAndNoOtherRuns(t *testing.T) {
	for _, pageSize := range []string{"1GB", "2MB"} {
		t.Run(pageSize, func(t *testing.T) {
			h := newFragmentedTree(t)
			files := h.files()
			h.pghuge("plan", "--page-size", pageSize, "--out", "/plan.json").Want(0, "planned")
			report := h.pghuge("apply", "--yes", "/plan.json").Want(1, "undone").WantError("pool-short", "--at-boot")
			rig.Equal(t, "reboot_required", report.RebootRequired, false)
			rig.Equal(t, "the files", h.files(), files)
			rig.Equal(t, "the runs", len(h.pghuge("history").Runs), 1)

			h.pghuge("plan", "--page-size", pageSize, "--at-boot", "--out", "/plan.json").Want(0, "planned")
			h.pghuge("apply", "--yes", "--detailed-exitcode", "/plan.json").Want(3, "applied")
		})
	}
}

func TestAPlanThatWasNotSavedGoesByTheRebootThatItAnnounced(t *testing.T) {
	h := newFragmentedTree(t)
	h.pghuge("plan", "--page-size", "1GB").WantFinding("info", "reboot-possible")
	report := h.pghuge("apply", "--yes", "--page-size", "1GB").Want(0, "applied").WantSteps("boot-arguments")
	rig.Equal(t, "reboot_required", report.RebootRequired, true)
	entry := rig.Read(t, h.dir+"/boot/grub/grub.cfg")
	rig.Equal(t, "the arguments in\n"+entry, strings.Contains(entry, "quiet hugepagesz=1G hugepages=5"), true)
}
