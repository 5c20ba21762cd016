package bootloader

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

const grubDefaults = "/etc/default/grub"

func (c *Config) readGrub(root safefile.Root) error {
	const path = "/boot/grub/grub.cfg"
	script, err := root.ReadFile(path)
	if err != nil {
		return err
	}
	env, err := readIfPresent(root, "/boot/grub/grubenv")
	if err != nil {
		return err
	}
	c.Regenerate = [][]string{{"update-grub"}}
	c.addGrubMenu(path, string(script), string(env))
	return c.readGrubDefaults(root)
}

func (c *Config) addGrubMenu(path, script, env string) {
	menu := parseGrubMenu(script)
	for i, item := range menu.items {
		if use := "$" + tunedParams; menu.tunedParams != nil && strings.Contains(item.cmdline, use) {
			item.cmdline = join(splitLine(strings.ReplaceAll(item.cmdline, use, *menu.tunedParams)))
			menu.items[i] = item
			c.Fixed = append(c.Fixed, entry{fmt.Sprintf("the variable %s in %s", tunedParams, path), *menu.tunedParams})
		}
		if item.normal {
			c.Entries = append(c.Entries, entry{fmt.Sprintf("the entry %q in %s", item.title(), path), item.cmdline})
		}
	}
	item, found := menu.defaultItem(parseGrubEnv(env))
	if !found {
		return
	}
	c.Cmdline = item.cmdline
	if !item.normal {
		c.Blocked = fmt.Sprintf("GRUB boots %q by default, which does not take its arguments from %s",
			item.title(), grubDefaults)
	}
}

var (
	shellComment    = regexp.MustCompile(`(?m)(^|[ \t])#.*`)
	shellSyntax     = regexp.MustCompile(`\bGRUB_\w+=|["';]`)
	defaultAssigned = regexp.MustCompile(`\bGRUB_CMDLINE_LINUX_DEFAULT=((?:"[^"]*"|'[^']*'|[^\s"';])*)`)
)

// readGrubDefaults looks at the shell files that update-grub sources, without running them.
func (c *Config) readGrubDefaults(root safefile.Root) error {
	c.DropInDir = stateOfDropInDir(root)
	for _, path := range append([]string{grubDefaults}, root.Glob(dropInDir+"/[^.]*.cfg")...) {
		if path == dropInPath {
			continue
		}
		data, err := readIfPresent(root, path)
		if err != nil {
			return err
		}
		code := shellComment.ReplaceAllString(string(data), "")
		c.OthersArguments += shellSyntax.ReplaceAllString(code, " ") + "\n"
		for _, m := range defaultAssigned.FindAllStringSubmatch(code, -1) {
			if path > dropInPath && !strings.Contains(m[1], "GRUB_CMDLINE_LINUX_DEFAULT") {
				c.Blocked = fmt.Sprintf("%s is read after %s and overwrites GRUB_CMDLINE_LINUX_DEFAULT; "+
					"it needs a name that sorts earlier", path, dropInPath)
			}
		}
	}
	return nil
}
