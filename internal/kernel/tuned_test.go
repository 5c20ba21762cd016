package kernel

import (
	"fmt"
	"maps"
	"os"
	"path"
	"strings"
	"testing"
	"time"
)

// outlineOf has each line's directory or name, its line and what it sets.
func outlineOf(all []Assignment) string {
	var list []string
	for _, a := range all {
		text := fmt.Sprintf("%s:%d=%d", path.Base(strings.TrimSuffix(a.Path, "/tuned.conf")), a.Line, a.Pages)
		if a.Size != 0 {
			text += " " + a.Size.String()
		}
		if a.Node != nil {
			text += fmt.Sprint(" node", *a.Node)
		}
		for i, set := range []bool{a.AtLeast, a.AtMost, a.Shadowed, a.Reapplied, a.ByHand, a.Copied, a.Stage == Initramfs} {
			if set {
				text += " " + []string{"least", "most", "shadowed", "reapplied", "by-hand", "copied", "left"}[i]
			}
		}
		list = append(list, text)
	}
	return strings.Join(list, ", ")
}

func TestWhatTunedDoesToThePools(t *testing.T) {
	const (
		db, base, main = "/etc/tuned/db/tuned.conf", "/usr/lib/tuned/base/tuned.conf", "/etc/tuned/tuned-main.conf"
		include        = "[main]\ninclude = base\n"
		sysctl         = "[sysctl]\nvm.nr_hugepages = 5\n"
		sysfs          = "[sysfs]\n" + poolsDir + "/hugepages-2048kB/nr_hugepages = 6\n"
		ours           = "zz.conf:1=9"
	)
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"the system's files are applied again": {files{db: sysctl}, "db:2=5 reapplied, " + ours},
		"unless that is off":                   {files{db: sysctl, main: "reapply_sysctl = False # why"}, ours + ", db:2=5"},
		"or excluded": {files{db: sysctl, main: "reapply_sysctl_exclude = net.*, vm.nr_*"},
			ours + ", db:2=5"},
		"but not those of packages, nor a glob": {files{db: sysctl, "/usr/lib/sysctl.d/zzz.conf": "vm.nr_hugepages = 1",
			"/etc/sysctl.d/zzzz.conf": "vm.nr_huge* = 2"}, "zzz.conf:1=1, zzzz.conf:1=2, db:2=5 reapplied, " + ours},
		"sysctl.conf counts only with a sysctl section": {files{db: "[cpu]\n", "/etc/sysctl.conf": "vm.nr_hugepages=1"},
			ours + ", sysctl.conf:1=1 by-hand"},
		"even an unrelated one": {files{db: "[sysctl]\nvm.swappiness=1", "/etc/sysctl.conf": "vm.nr_hugepages=1"},
			ours + ", sysctl.conf:1=1"},

		"sysfs alone":                {files{db: sysfs}, ours + ", db:2=6 2MB"},
		"sysfs after sysctl":         {files{db: "[sysctl]\n" + sysfs}, ours + ", db:3=6 2MB"},
		"sysfs before sysctl":        {files{db: sysfs + "[sysctl]\n"}, "db:2=6 2MB reapplied, " + ours},
		"an include orders sections": {files{db: include + sysfs + "[sysctl]\n", base: "[sysctl]\n"}, ours + ", db:4=6 2MB"},
		"and so does a priority":     {files{db: sysfs + "priority = 1\n[sysctl]\n"}, ours + ", db:2=6 2MB"},
		"wildcards reach sizes and nodes": {
			files{db: "[x]\ntype=sysfs\n/sys/devices/system/node/node[!0]/hugepages//*/nr_* = 2\n/sys/none/nr_hugepages=1"},
			ours + ", db:3=2 1GB node1, db:3=2 2MB node1"},

		"any section of that type": {files{db: "[pg]\nvm.nr_hugepages=5\ntype=sysctl"}, "db:2=5 reapplied, " + ours},
		"and none of another":      {files{db: sysctl + "type = script\n"}, ours},
		"keys are literal":         {files{db: "[sysctl]\nvm/nr_hugepages=1\n-vm.nr_hugepages=1\nvm.nr_huge*=1"}, ours},
		"a continued value":        {files{db: "[sysctl]\na = 1\n  vm.nr_hugepages = 5"}, ours},
		"a disabled section":       {files{db: include + "[sysctl]\nenabled = false", base: sysctl}, ours},
		"enabled again": {files{db: include + "[sysctl]", base: sysctl + "enabled=0"},
			"base:2=5 reapplied, " + ours},
		"a replaced section":    {files{db: include + "[sysctl]\nreplace = 1", base: sysctl}, ours},
		"a dropped key":         {files{db: include + "[sysctl]\ndrop = a, vm.nr_hugepages", base: sysctl}, ours},
		"another machine":       {files{db: sysctl + "uname_regex = s390x$", main: "uname_string = Linux aarch64"}, ours},
		"another processor":     {files{db: sysctl + "cpuinfo_regex = EPYC", "/proc/cpuinfo": "Xeon"}, ours},
		"a masked service":      {files{db: sysctl, "/etc/systemd/system/tuned.service": "-> /dev/null"}, ours},
		"directories of choice": {files{db: sysctl, main: "profile_dirs = /usr/lib/tuned"}, ours},
		"an overridden key": {files{db: include + "[sysctl]\nvm.nr_hugepages = >7 # at least", base: sysctl},
			"base:2=5 shadowed reapplied, db:4=7 least reapplied, " + ours},
		"variables": {files{
			base: "[variables]\ninclude = ${i:PROFILE_DIR}/v\nn = 1\n[sysctl]\nvm.nr_hugepages = \"${n}\"",
			db:   include + "[variables]\nn = ${m}0", "/usr/lib/tuned/base/v": "m = 4",
		}, "base:5=40 reapplied, " + ours},
		"a function": {files{db: "[sysctl]\nvm.nr_hugepages = ${f:exec:x}"}, "db:2=-1 reapplied, " + ours},
	} {
		tree := files{tunedEnabled: "", "/etc/tuned/active_profile": "db\n", "/etc/sysctl.d/zz.conf": "vm.nr_hugepages=9"}
		tree.pool(poolsDir+"/hugepages-2048kB", 0, 0, 0, 0)
		for _, dir := range []string{nodeDir(0, 2<<20), nodeDir(1, 2<<20), nodeDir(1, 1<<30)} {
			tree.pool(dir, 0, 0, 0, 0)
		}
		maps.Copy(tree, c.files)
		if got := outlineOf(ReadAssignments(tree.tree(t))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestADisabledLineStaysInTheInitramfsUntilThatIsRebuilt(t *testing.T) {
	const image = "/boot/initramfs-6.12.img"
	root := files{
		"/usr/bin/dracut": "", image: "", "/boot/initramfs-6.12kdump.img": "", "/run/sysctl.d/b.conf": "vm.nr_hugepages=3",
		"/etc/sysctl.conf": DisabledMark + "vm.nr_hugepages=1\n", "/etc/sysctl.d/99-sysctl.conf": "-> ../sysctl.conf",
		"/etc/sysctl.d/a.conf": "vm.nr_hugepages=2\n",
	}.tree(t)
	const live = "a.conf:1=2 copied, b.conf:1=3"
	for age, want := range map[time.Duration]string{time.Hour: "sysctl.conf:1=1 left, " + live, -time.Hour: live} {
		if err := os.Chtimes(root.Path(image), time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		if got := outlineOf(ReadAssignments(root)); got != want {
			t.Errorf("with an image of age %s:\n got %s\nwant %s", age, got, want)
		}
	}
}

func TestACpusetBarsTheOtherNodes(t *testing.T) {
	tree := files{"/sys/devices/system/node/has_memory": "0-2",
		"/proc/self/status": "Mems_allowed:\t2\nMems_allowed_list:\t1\n"}
	tree.pool(poolsDir+"/hugepages-2048kB", 0, 0, 0, 0)
	for _, dir := range []string{nodeDir(0, 2<<20), nodeDir(1, 2<<20), nodeDir(2, 2<<20)} {
		tree.pool(dir, 0, 0, 0, 0)
	}
	if pool, err := ReadPool(tree.tree(t), 2<<20); err != nil || fmt.Sprint(pool.Barred) != "[0 2]" {
		t.Errorf("the barred nodes are %v (%v), want 0 and 2", pool.Barred, err)
	}
}

// An edit relies on the line numbers.
func FuzzTunedProfile(f *testing.F) {
	f.Add("[main]\ninclude=db\n[variables]\nn=${n}1\n[x]\ntype=sysctl\nvm.nr_hugepages=>${n} # a\n  more\n")
	root := files{tunedEnabled: "", "/etc/tuned/active_profile": "db", "/etc/tuned/db/tuned.conf": ""}.tree(f)
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(root.Path("/etc/tuned/db/tuned.conf"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		for _, a := range ReadAssignments(root) {
			if line := strings.Split(text, "\n")[a.Line-1]; a.Pages < -1 || !strings.Contains(line, poolKey) {
				t.Errorf("%q sets %d pages", line, a.Pages)
			}
		}
	})
}
