package bootloader

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// grubMenu is what a grub.cfg from grub-mkconfig offers.
type grubMenu struct {
	items []grubItem
	// chosen is the value of the variable "default".
	chosen string
	// tunedParams is nil unless the script sets that variable.
	tunedParams *string
}

// grubItem is one way to boot. An entry with a fallback, as on Ubuntu's cloud images, makes two.
type grubItem struct {
	// path leads through the submenus to the entry.
	path    []grubLevel
	cmdline string
	normal  bool
}

// grubLevel has the three names by which "default" can choose an entry or submenu.
type grubLevel struct{ index, title, id string }

func (i grubItem) title() string { return i.path[len(i.path)-1].title }

func parseGrubMenu(script string) grubMenu {
	type block struct {
		path     []grubLevel
		children int
	}
	var menu grubMenu
	open := []block{{}}
	foreign := false // whether a script other than 10_linux generated this part
	for text := range strings.Lines(script) {
		if name, found := strings.CutPrefix(text, "### BEGIN "); found {
			foreign = !strings.Contains(name, "/10_linux")
		}
		words := grubWords(text)
		inside := &open[len(open)-1]
		switch {
		case len(words) == 0:
		case words[0] == "}" && len(open) > 1:
			open = open[:len(open)-1]
		case words[len(words)-1] == "{":
			path := inside.path
			if words[0] == "menuentry" || words[0] == "submenu" {
				level := grubLevel{index: strconv.Itoa(inside.children), title: words[1]}
				if i := slices.IndexFunc(words,
					func(w string) bool { return w == "$menuentry_id_option" || w == "--id" }); i >= 0 {
					level.id = words[i+1]
				}
				path = append(slices.Clone(path), level)
				inside.children++
			}
			open = append(open, block{path: path})
		case len(words) == 1:
		case words[0] == "set" && len(open) == 1:
			if value, found := strings.CutPrefix(words[1], "default="); found && value != "${next_entry}" {
				menu.chosen = value
			} else if value, found := strings.CutPrefix(words[1], tunedParams+"="); found {
				menu.tunedParams = &value
			}
		case len(inside.path) > 0 && slices.Contains([]string{"linux", "linuxefi", "linux16", "multiboot", "multiboot2",
			"chainloader"}, words[0]):
			// The title of a recovery entry is translated. Ubuntu's ZFS entries have no mark in their id.
			recovery := strings.Contains(inside.path[len(inside.path)-1].id, "-recovery-") ||
				slices.Contains(words, "recovery") || slices.Contains(words, "single")
			menu.items = append(menu.items, grubItem{inside.path, grubCmdline(words[2:]), !foreign && !recovery &&
				strings.HasPrefix(words[0], "linux")})
		}
	}
	return menu
}

// defaultItem falls back to the first entry, as GRUB does.
func (m grubMenu) defaultItem(env map[string]string) (grubItem, bool) {
	if m.chosen == "${saved_entry}" {
		m.chosen = env["saved_entry"]
	}
	for _, names := range [][]string{strings.Split(m.chosen, ">"), {"0"}} {
		for _, item := range m.items {
			if len(item.path) >= len(names) && slices.EqualFunc(item.path[:len(names)], names, grubLevel.named) {
				return item, true
			}
		}
	}
	return grubItem{}, false
}

func (l grubLevel) named(name string) bool {
	return name != "" && slices.Contains([]string{l.index, l.title, l.id}, name)
}

var (
	grubWord  = regexp.MustCompile(`(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\;])+|;`)
	grubQuote = regexp.MustCompile(`'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)`)
)

// grubWords splits the first command of a line of GRUB script. Variables stay as they are.
func grubWords(text string) []string {
	var words []string
	for _, w := range grubWord.FindAllString(text, -1) {
		if w == ";" || w[0] == '#' {
			break
		}
		words = append(words, grubQuote.ReplaceAllString(w, "$1$2$3"))
	}
	return words
}

// grubCmdline quotes the words that hold a space, as GRUB does for the kernel.
func grubCmdline(words []string) string {
	words = slices.Clone(words)
	for i, w := range words {
		if strings.Contains(w, " ") {
			words[i] = `"` + w + `"`
		}
	}
	return strings.Join(words, " ")
}

var (
	grubEnvLine   = regexp.MustCompile(`(?m)^([^#=\n]+)=((?:[^\\\n]|\\(?s:.))*)`)
	grubEnvEscape = regexp.MustCompile(`(?s)\\(.)`)
)

// parseGrubEnv reads a GRUB environment block.
func parseGrubEnv(block string) map[string]string {
	env := map[string]string{}
	for _, m := range grubEnvLine.FindAllStringSubmatch(block, -1) {
		env[m[1]] = grubEnvEscape.ReplaceAllString(m[2], "$1")
	}
	return env
}
