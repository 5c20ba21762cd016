package bootloader

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/safefile"
)

const (
	blsEntries = "/boot/loader/entries/*.conf"
	grubEnv    = "/boot/grub2/grubenv"
	editEnv    = "grub2-editenv"
	// kernelOpts is the variable that holds the line of every entry on RHEL 8.
	kernelOpts = "kernelopts"
	// tunedParams is the variable that holds the arguments of tuned's profile.
	tunedParams = "tuned_params"
)

// readGrubby takes as sources the entries themselves, and the files that later kernels get their line from.
//
// grubby --update-kernel=ALL would edit them all, but beyond undoing: it
// flattens the shell in /etc/default/grub, some versions overwrite
// GRUB_CMDLINE_LINUX_DEFAULT, and it gives every entry the same pairs.
func (c *Config) readGrubby(root safefile.Root) error {
	var script string
	for _, path := range append(root.Glob("/boot/efi/EFI/*/grub.cfg"), "/boot/grub2/grub.cfg") {
		if text := root.Text(path); strings.Contains(text, "blscfg") {
			script = text
		}
	}
	if script == "" {
		return errors.New("no readable grub.cfg loads the entries in /boot/loader/entries (see GRUB_ENABLE_BLSCFG)")
	}
	all, errEntries := readBLS(root, blsEntries)
	block, errEnv := readIfPresent(root, grubEnv)
	defaults, errDefaults := readIfPresent(root, grubDefaults)
	future, errFuture := c.readKernelCmdline(root, cmdlineFile)
	if err := errors.Join(errEntries, errEnv, errDefaults, errFuture); err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(e blsEntry) bool { return len(optionLines(e.text)) == 0 })
	if len(all) == 0 {
		return nil
	}
	sortNewestFirst(all)
	env := parseGrubEnv(string(block))
	// tuned keeps its arguments in grub.cfg and in the environment block, but the block may have been reset since.
	if params := parseGrubMenu(script).tunedParams; params != nil && env[tunedParams] == "" {
		env[tunedParams] = *params
		c.Fixed = append(c.Fixed, entry{"the variable " + tunedParams + " in grub.cfg", *params})
	}
	chosen := savedEntry(all, env["saved_entry"])
	c.Cmdline = expand(chosen.cmdline(), env)

	// /etc/default/grub is edited first: if it is newer than /etc/kernel/cmdline, a kernel update rebuilds that from it.
	if len(grubAssignments(string(defaults))) > 0 {
		c.Sources = append(c.Sources,
			source{Path: grubDefaults, line: line{string(defaults), defaultsFile, c.ArchDefault}})
	}
	if future.Missing {
		future.Text = expand(chosen.cmdline(), nil) + "\n"
	}
	if !future.Missing || !slices.Contains(variables(chosen), kernelOpts) {
		c.Sources = append(c.Sources, future)
	}
	if env[kernelOpts] != "" {
		c.Sources = append(c.Sources, source{Path: grubEnv, Variable: kernelOpts, line: c.line(env[kernelOpts])})
	}
	for _, e := range all {
		if err := c.addGrubbyEntry(e, all, env); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) addGrubbyEntry(e blsEntry, all []blsEntry, env map[string]string) error {
	s := source{Path: e.path, line: line{e.text, entryFile, c.ArchDefault}}
	s.Rescue = strings.Contains(e.id(), "-0-rescue")
	if !s.Rescue {
		c.Entries = append(c.Entries, entry{e.path, expand(e.cmdline(), env)})
	}
	for _, name := range variables(e) {
		if name != kernelOpts {
			c.Fixed = append(c.Fixed, entry{fmt.Sprintf("the variable %s in %s", name, grubEnv), env[name]})
		}
	}
	if slices.Contains(variables(e), kernelOpts) {
		if env[kernelOpts] == "" {
			return fmt.Errorf("%s uses $%s, which %s does not set", e.path, kernelOpts, grubEnv)
		}
		c.Fixed = append(c.Fixed, entry{e.path, e.cmdline()})
		return nil
	}
	title := blsValue(e.text, "title")
	shared := slices.ContainsFunc(all, func(other blsEntry) bool {
		return other.path != e.path && blsValue(other.text, "title") == title
	})
	// Before 8.40-53, grubby replaces a variable with every line of the block that has its name, and so cuts the
	// entry off from tuned. It may also replace the whole line with $kernelopts.
	expands := slices.ContainsFunc(append(variables(e), kernelOpts), func(name string) bool {
		for key, value := range env {
			if line := key + "=" + value; strings.Contains(line, name) && line != name+"=" {
				return true
			}
		}
		return false
	})
	if !shared && !expands && strings.Contains("\n"+e.text, "\ntitle "+title+"\n") {
		s.Title = title
	}
	c.Sources = append(c.Sources, s)
	return nil
}

func savedEntry(all []blsEntry, saved string) blsEntry {
	for i, e := range all {
		names := []string{e.id(), blsValue(e.text, "title"), strconv.Itoa(i)}
		if saved != "" && slices.Contains(names, saved) {
			return e
		}
	}
	return all[0]
}

var (
	grubVariable   = regexp.MustCompile(`\$\{?(\w+)\}?`)
	grubAssignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(GRUB_CMDLINE_LINUX(?:_DEFAULT)?)=("(?:[^"\\]|\\(?s:.))*"|'[^']*')?`)
	plainArguments = regexp.MustCompile(`^[\w $=,.:/+@-]*$`)
)

func variables(e blsEntry) (names []string) {
	for _, m := range grubVariable.FindAllStringSubmatch(e.cmdline(), -1) {
		names = append(names, m[1])
	}
	return names
}

func expand(cmdline string, env map[string]string) string {
	return join(splitLine(grubVariable.ReplaceAllStringFunc(cmdline, func(use string) string {
		return env[strings.Trim(use, "${}")]
	})))
}

// grubAssignments finds the quoted values in /etc/default/grub that end up in a normal entry.
func grubAssignments(text string) []span {
	values := map[string][]span{}
	for _, m := range grubAssignment.FindAllStringSubmatchIndex(text, -1) {
		name := text[m[2]:m[3]]
		if m[4] < 0 {
			delete(values, name)
			continue
		}
		if !strings.Contains(text[m[4]:m[5]], name) {
			delete(values, name)
		}
		values[name] = append(values[name], span{m[4] + 1, m[5] - 1})
	}
	return slices.Concat(values["GRUB_CMDLINE_LINUX"], values["GRUB_CMDLINE_LINUX_DEFAULT"])
}

// throughGrubby gives the command that makes an entry read like after, and the file that it leaves.
// grubby deletes every argument with a key that it is given, and then appends, so it gets the whole
// sequence. There is no command if that would move an argument, as with "--", or if its sed might mangle one.
func (s source) throughGrubby(after line) (command []string, result string) {
	parts := after.parts()
	words := after.words()
	if s.Title == "" || len(parts) != 1 || !plainArguments.MatchString(join(s.words())) {
		return nil, ""
	}
	huge := func(w word) bool {
		key, _, _ := strings.Cut(w.text, "=")
		return key == sizeKey || key == countKey
	}
	first := slices.IndexFunc(words, huge)
	if first < 0 {
		first = len(words)
	}
	if first == 0 || slices.ContainsFunc(words[first:], func(w word) bool { return !huge(w) }) {
		return nil, ""
	}
	head, plain := strings.CutSuffix(after.Text[:parts[0].start], "\noptions ")
	if !plain {
		return nil, ""
	}
	command = []string{"grubby", "--update-kernel=TITLE=" + s.Title, "--remove-args=" + sizeKey + " " + countKey}
	if first < len(words) {
		command = append(command, "--args="+join(words[first:]))
	}
	return command, head + "\noptions " + join(words) + after.Text[parts[0].end:]
}
