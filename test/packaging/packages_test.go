//go:build packages

package packaging

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/agent"
	"github.com/pghuge/pghuge/test/rig"
)

// dist is what `make package` has built.
var dist string

// distVariable hands dist to a test that runs again in the sandbox.
const distVariable = "PGHUGE_TEST_DIST"

func TestMain(m *testing.M) {
	if dist = os.Getenv(distVariable); dist != "" {
		os.Exit(m.Run())
	}
	var err error
	if dist, err = os.MkdirTemp("", "pghuge-dist-"); err == nil {
		err = Build(dist)
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Println(err)
	}
	_ = os.RemoveAll(dist)
	os.Exit(code)
}

func built(t *testing.T, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dist, pattern))
	rig.Equal(t, "the number of files like "+pattern, len(files), 1)
	return files[0]
}

func unpack(t *testing.T, pattern string) (tree string) {
	t.Helper()
	Need(t, "dpkg-deb", "rpm2archive")
	tree = t.TempDir()
	rig.Sh(t, `case $1 in
		*.deb) dpkg-deb --extract "$1" "$2" ;;
		*.rpm) rpm2archive - <"$1" | tar -xzC "$2" ;;
		*) tar -xzf "$1" -C "$2" --strip-components=1 ;;
		esac`, built(t, pattern), tree)
	return tree
}

func wantParts(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func TestChecksumsCoverEveryPackage(t *testing.T) {
	rig.Equal(t, "the good sums", rig.Sh(t, `cd "$1"; sha256sum --check SHA256SUMS | grep -c OK`, dist), "8")
}

func TestEveryPackageHoldsEverything(t *testing.T) {
	t.Parallel()
	want := []string{"share/pghuge/pghuge.example.toml", "share/man/man8/pghuge.8.gz",
		"share/bash-completion/completions/pghuge", "share/man/man5/pghuge.toml.5.gz", "share/doc/pghuge/findings.md",
		"share/doc/pghuge/CHANGELOG.md*", "share/pghuge/minor-upgrade/policy-rc.d",
		"share/zsh/*/_pghuge", "share/fish/vendor_completions.d/pghuge.fish",
		"lib/dracut/modules.d/99pghuge/module-setup.sh", "lib/dracut/dracut.conf.d/50-pghuge.conf",
		"lib/systemd/system-preset/80-pghuge.preset", "lib/systemd/system/postgresql@.service.d/pghuge-upgrade.conf"}
	for _, command := range agent.Commands().Commands() {
		if !command.Hidden {
			want = append(want, "share/man/man8/pghuge-"+command.Name()+".8.gz")
		}
	}
	for from, to := range map[string]string{"systemd": "lib/systemd/system/", "prometheus": "share/pghuge/prometheus/"} {
		files, _ := filepath.Glob(filepath.Join(rig.Repo(), "packaging", from, "*.*"))
		for _, file := range files {
			want = append(want, to+filepath.Base(file))
		}
	}

	for pattern, machine := range map[string]elf.Machine{
		"*_amd64.deb": elf.EM_X86_64, "*.x86_64.rpm": elf.EM_X86_64, "*-amd64.tar.gz": elf.EM_X86_64,
		"*_arm64.deb": elf.EM_AARCH64, "*.aarch64.rpm": elf.EM_AARCH64, "*-arm64.tar.gz": elf.EM_AARCH64,
	} {
		t.Run(pattern, func(t *testing.T) {
			usr := unpack(t, pattern) + "/usr/"
			for _, path := range want {
				if found, _ := filepath.Glob(usr + path); len(found) != 1 {
					t.Errorf("/usr/%s is missing", path)
				}
			}

			binary, err := elf.Open(usr + "bin/pghuge")
			rig.Must(t, err)
			defer func() { _ = binary.Close() }()
			rig.Equal(t, "the binary's machine", binary.Machine, machine)
			rig.Equal(t, "it needs a loader",
				slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), false)

			info, err := buildinfo.ReadFile(usr + "bin/pghuge")
			rig.Must(t, err)
			linked := []string{"The Go standard library", "Apache License"}
			for _, module := range info.Deps {
				linked = append(linked, module.Path+" "+module.Version)
			}
			arch := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[machine]
			sbom := rig.Read(t, built(t, "*-"+arch+".cdx.json"))
			for _, module := range info.Deps {
				wantParts(t, "the SBOM", sbom, "pkg:golang/"+module.Path+"@")
			}
			wantParts(t, "the notices", rig.Sh(t, `zcat -f "$1"/share/doc/pghuge/*`, usr), linked...)
		})
	}
}

// Debian enables a unit that has no rule, and the RHEL family disables it.
func TestPresetsEnableOnlyTheGuard(t *testing.T) {
	t.Parallel()
	Need(t, "systemctl")
	for pattern, catchAll := range map[string]string{
		"*_amd64.deb": "", "*.x86_64.rpm": "disable *", "*-amd64.tar.gz": "enable *",
	} {
		tree := unpack(t, pattern)
		rig.Write(t, tree+"/usr/lib/systemd/system-preset/99-default.preset", catchAll+"\n")
		rig.Equal(t, "the enabled units of "+pattern, rig.Sh(t,
			`systemctl --quiet --root "$1" preset-all 2>/dev/null; find "$1/etc" -type l -printf '%f\n'`, tree),
			"pghuge-guard.service")
	}
}

func TestTheMaintainerIsWhoeverBuilds(t *testing.T) {
	Need(t, "dpkg-deb")
	rig.Equal(t, "the maintainer", rig.Sh(t, `dpkg-deb --field "$1" Maintainer`, built(t, "*_amd64.deb")), builderName+" <"+builderAddress+">")
}

func TestLintianFindsNoError(t *testing.T) {
	t.Parallel()
	Need(t, "lintian")
	t.Log(rig.Sh(t, `lintian --allow-root --fail-on error "$1"`, built(t, "*_amd64.deb")))
}

func TestTheRPMHasItsScriptsAndOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	Need(t, "rpm")
	query := func(format string) string {
		return rig.Sh(t, `rpm --dbpath "$3" --query --queryformat "$2" --package "$1"`, built(t, "*.x86_64.rpm"),
			format, t.TempDir())
	}
	rig.Equal(t, "the version", query("%{VERSION}"), rig.Sh(t, `dpkg-deb --field "$1" Version`, built(t, "*_amd64.deb")))
	for tag, script := range map[string]string{"POSTIN": "post.sh", "PREUN": "preun.sh", "POSTUN": "postun.sh"} {
		rig.Equal(t, tag, query("%{"+tag+"}")+"\n", rig.Read(t, rig.Repo()+"/packaging/rpm/"+script))
	}

	files := query(`[%{FILEMODES:perms} %{FILEUSERNAME}:%{FILEGROUPNAME} %{FILENAMES}\n]`)
	wantParts(t, "the file list", files, "-rwxr-xr-x root:root /usr/bin/pghuge", "drwxr-xr-x root:root /etc/pghuge",
		"-rw-r--r-- root:root /usr/lib/systemd/system/pghuge-guard.service")
	// rpm refuses a package that gives another's directory a different mode, as ours would /usr/bin.
	// dracut may be absent, so its directories are ours to share. So is one for drop-ins.
	for line := range strings.Lines(files) {
		if !strings.Contains(line, " root:root /") || !strings.Contains(line, "pghuge") &&
			!strings.Contains(line, "dracut") && !strings.HasSuffix(line, "@.service.d\n") {
			t.Errorf("the rpm owns %s", line)
		}
	}
}

func TestTheARM64BinaryRuns(t *testing.T) {
	t.Parallel()
	Need(t, "qemu-aarch64")
	binary := unpack(t, "*_arm64.deb") + "/usr/bin/pghuge"
	version := rig.Sh(t, `dpkg-deb --field "$1" Version`, built(t, "*_arm64.deb"))
	wantParts(t, "--version", rig.Sh(t, `qemu-aarch64 "$1" --version`, binary), version+" (commit ")
	wantParts(t, "size", rig.Sh(t, `qemu-aarch64 "$1" size --shared-buffers 120GB`, binary), "61,440")
}

func TestManPagesRenderAndShellsComplete(t *testing.T) {
	t.Parallel()
	Need(t, "man", "fish", "zsh")
	usr := unpack(t, "*-amd64.tar.gz") + "/usr"
	wantParts(t, "the man page", rig.Sh(t, `MANWIDTH=200 man -l "$1/share/man/man8/pghuge-apply.8.gz"`, usr),
		"--no-restart", "--pgdata", "pghuge(8)", "sudo pghuge apply --yes --no-restart")
	wantParts(t, "the policy's man page", rig.Sh(t, `MANWIDTH=200 man -l "$1/share/man/man5/pghuge.toml.5.gz"`, usr),
		`pool.min_free_memory (default: "512MB")`, "[[cluster]]")
	wantParts(t, "fish's completion", rig.Sh(t, `PATH=$1/bin:$PATH HOME=$2
		fish --no-config -c 'source $argv[1]; complete -C "pghuge rollb"' "$1/share/fish/vendor_completions.d/pghuge.fish"`, usr, t.TempDir()), "rollback")
	wantParts(t, "bash's completion",
		rig.Sh(t, `source "$1/share/bash-completion/completions/pghuge"; complete -p pghuge`, usr), "pghuge")
	rig.Equal(t, "zsh's completion", rig.Sh(t,
		`zsh -fc 'fpath=($1 $fpath); autoload compinit; compinit -uD; echo $_comps[pghuge]' zsh "$1/share/zsh/site-functions"`, usr), "_pghuge")
}

func TestAFreshCloneInstalls(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rig.Sh(t, `git clone --quiet "file://$1" "$2/clone"; make -C "$2/clone" install DESTDIR="$2/a root" PREFIX=/usr/local`, rig.Repo(), dir)
	prefix := dir + "/a root/usr/local"
	commit := rig.Sh(t, `git -C "$1/clone" rev-parse --short HEAD`, dir)
	wantParts(t, "--version", rig.Sh(t, `"$1/bin/pghuge" --version`, prefix), "(commit "+commit+")")
	wantParts(t, "size", rig.Sh(t, `"$1/bin/pghuge" size --shared-buffers 120GB`, prefix), "61,440")
	wantParts(t, "the guard's unit", rig.Read(t, prefix+"/lib/systemd/system/pghuge-guard.service"),
		"ExecStart=/usr/local/bin/pghuge guard")
	wantParts(t, "the preset", rig.Read(t, prefix+"/lib/systemd/system-preset/80-pghuge.preset"), "enable pghuge-guard")
	rig.Equal(t, "what the build left in the clone", rig.Sh(t, `git -C "$1/clone" status --porcelain`, dir), "")
}

func TestVersionsRiseForDpkgAndRPM(t *testing.T) {
	t.Parallel()
	Need(t, "dpkg", "rpm")
	dir := t.TempDir()
	versions := strings.Fields(rig.Sh(t, `cd "$1"; install -D "$2/scripts/version.sh" scripts/version.sh
		commit() { git -c user.name=test -c user.email=test@example.org commit --quiet --allow-empty -m test; }
		next() { echo 1.1.0 >VERSION; }
		echo 1.0.0 >VERSION
		git init --quiet
		for step in commit commit 'git tag v1.0.0' commit next commit 'git tag v1.1.0'; do $step; scripts/version.sh; done`, dir, rig.Repo()))
	rig.Equal(t, "the releases", versions[2]+" "+versions[6], "1.0.0 1.1.0")
	for i := range versions[1:] {
		rig.Sh(t, `dpkg --validate-version "$2"; dpkg --compare-versions "$1" lt "$2"
			test "$(rpm --eval "%[v\"$1\" < v\"$2\"]")" = 1`, versions[i], versions[i+1])
	}
}
