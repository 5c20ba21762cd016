package lab

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

//go:embed recipe/*.sh
var recipe embed.FS

// Files that every image has.
const (
	clientKeyFile = "client_key"
	hostKeyFile   = "host_key"
)

type logFunc func(format string, args ...any)

// image is the directory of an installed disk and its ssh keys. It never changes once built.
type image string

func (img image) path(file string) string {
	return filepath.Join(string(img), file)
}

// directCmdline is for an x86-64 kernel that no boot loader starts.
const directCmdline = "console=ttyS0 net.ifnames=0 quiet mitigations=off norandmaps no_timer_check"

// kernelArgs are the QEMU arguments that start the image's kernel directly.
func (img image) kernelArgs(cmdline string) []string {
	return []string{"-kernel", img.path("vmlinuz"), "-initrd", img.path("initrd"), "-append", cmdline}
}

// checkHost names what the host lacks, before a build fails halfway for want of it.
func checkHost(programs ...string) error {
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to install a Debian system into its image")
	}
	for _, need := range append(programs, "mmdebstrap", "ssh-keygen", "unshare") {
		if _, err := exec.LookPath(need); err != nil {
			return fmt.Errorf("the lab needs %s: run scripts/setup-vm.sh", need)
		}
	}
	return nil
}

// ensureTree returns an image that has the root file system as a directory, and builds it if the cache has none.
func ensureTree(cache string, logf logFunc) (image, error) {
	scripts, err := readScripts(recipe, "recipe/rootfs.sh", "recipe/tree.sh", "recipe/configure.sh")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, cacheKey("tree", fmt.Sprint(scripts))) // fmt sorts a map's keys
	err = buildOnce(dir, func(partial string) error {
		logf("building %s, which takes a few minutes", dir)
		return runScripts(image(partial), scripts, logf, "rootfs.sh", "tree.sh")
	})
	if err != nil {
		return "", fmt.Errorf("cannot build the lab's tree: %w", err)
	}
	return image(dir), nil
}

// ensureImage returns the image that has that tree on a disk, and builds it if the cache has none.
func ensureImage(cache string, logf logFunc) (image, error) {
	tree, err := ensureTree(cache, logf)
	if err != nil {
		return "", err
	}
	scripts, err := readScripts(recipe, "recipe/disk.sh", "recipe/first-boot.sh")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, cacheKey("image", string(tree), fmt.Sprint(scripts)))
	err = buildOnce(dir, func(partial string) error {
		logf("building %s", dir)
		return buildImage(image(partial), tree, scripts, logf)
	})
	if err != nil {
		return "", fmt.Errorf("cannot build the lab's image: %w", err)
	}
	return image(dir), nil
}

// readScripts returns the files that match the patterns, by base name.
func readScripts(from fs.FS, patterns ...string) (map[string]string, error) {
	scripts := map[string]string{}
	for _, pattern := range patterns {
		paths, err := fs.Glob(from, pattern)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			script, err := fs.ReadFile(from, path)
			if err != nil {
				return nil, err
			}
			scripts[filepath.Base(path)] = string(script)
		}
	}
	return scripts, nil
}

func writeScripts(dir string, scripts map[string]string) error {
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(script), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// runScripts writes all the scripts into the image's directory, and runs the named ones there.
func runScripts(img image, scripts map[string]string, logf logFunc, names ...string) error {
	if err := writeScripts(string(img), scripts); err != nil {
		return err
	}
	for _, name := range names {
		began := time.Now()
		// In its own namespaces, a script can leave no process and no mount behind.
		err := runOnHost(string(img), "unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "bash", name)
		if err != nil {
			return err
		}
		logf("%s took %s", name, since(began))
	}
	return nil
}

func buildImage(img, tree image, scripts map[string]string, logf logFunc) error {
	if err := os.Symlink(string(tree), img.path("tree")); err != nil {
		return err
	}
	if err := runScripts(img, scripts, logf, "disk.sh"); err != nil {
		return err
	}
	began := time.Now()
	if err := firstBoot(img, scripts["first-boot.sh"]); err != nil {
		return err
	}
	logf("first-boot.sh took %s", since(began))
	return nil
}

// firstBoot starts the kernel directly, so that script can install the boot loader.
func firstBoot(img image, script string) (err error) {
	// A relative backing file survives the directory's renaming.
	if err := createOverlay(string(img), "disk.raw", "raw"); err != nil {
		return err
	}
	g := &guest{image: img, dir: string(img)}
	defer g.finish(&err)

	if err := g.boot(defaultHardware(), img.kernelArgs(directCmdline)...); err != nil {
		return err
	}
	if _, err := g.shell.output(bash(script), nil); err != nil {
		return fmt.Errorf("first-boot.sh: %w", err)
	}
	return g.shutDown()
}

// createOverlay makes diskFile in dir, as a copy-on-write layer over base.
func createOverlay(dir, base, baseFormat string) error {
	return runOnHost(dir, "qemu-img", "create", "-q", "-f", "qcow2", "-F", baseFormat, "-b", base, diskFile)
}

func since(began time.Time) time.Duration {
	return time.Since(began).Round(10 * time.Millisecond)
}
