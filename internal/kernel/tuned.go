package kernel

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// tunedAssignments lists what tuned does to the pools when it starts, in order. With reapply_sysctl, which is its
// default, it applies the system's own sysctl files again after each sysctl section.
func tunedAssignments(root safefile.Root) (all []Assignment) {
	masked, _ := root.Readlink("/etc/systemd/system/tuned.service")
	if len(root.Glob("/etc/systemd/system/*.wants/tuned.service")) == 0 || masked == "/dev/null" {
		return nil
	}
	t := loadTuned(root)
	reapplies := !slices.Contains([]string{"0", "no", "false", "off"}, strings.ToLower(t.main.get("reapply_sysctl")))
	for _, unit := range t.activeUnits() {
		switch unit.kind {
		case "sysfs":
			all = append(all, unit.assignments(t.sysfsLine)...)
		case "sysctl":
			all = append(all, unit.assignments(t.sysctlLine)...)
			if !reapplies {
				continue
			}
			for i := range all {
				all[i].Reapplied = all[i].Stage == Tuned && t.reapplies(poolKey)
			}
			// Unlike systemd, tuned reads only these two, and lets /run hide /etc.
			files := sysctlFiles(root, []string{"/run/sysctl.d", "/etc/sysctl.d"}, "*.conf")
			all = append(all, readSysctl(root, files, t.reappliedLines)...)
		}
	}
	return all
}

// activeUnits lists the sections that apply to this host, in the order of their priorities.
func (t *tuned) activeUnits() []*tunedUnit {
	var host unix.Utsname
	_ = unix.Uname(&host) // it fails only on a bad pointer
	var names []string
	for _, name := range [][]byte{host.Sysname[:], host.Nodename[:], host.Release[:], host.Version[:], host.Machine[:]} {
		names = append(names, unix.ByteSliceToString(name))
	}
	// A pattern that only Python can read counts as a match.
	matches := func(unit *tunedUnit, what string, real func() string) bool {
		pattern := unit.settings.get(what + "_regex")
		re, err := regexp.Compile("(?m)" + t.expand(pattern))
		return pattern == "" || err != nil || re.MatchString(cmp.Or(t.main.get(what+"_string"), real()))
	}
	units := slices.DeleteFunc(slices.Clone(t.units), func(unit *tunedUnit) bool {
		maySetPools := unit.kind == "sysctl" || unit.kind == "sysfs"
		if !unit.enabled || !maySetPools {
			return true
		}
		return !matches(unit, "uname", func() string { return strings.Join(names, " ") }) ||
			!matches(unit, "cpuinfo", func() string { return t.root.Text("/proc/cpuinfo") })
	})
	priority := func(unit *tunedUnit) int {
		n, _ := strconv.Atoi(cmp.Or(unit.settings.get("priority"), t.main.get("default_instance_priority")))
		return n
	}
	slices.SortStableFunc(units, func(a, b *tunedUnit) int { return cmp.Compare(priority(a), priority(b)) })
	return units
}

// assignments has what read makes of each line. A key is applied where it first came, with the value that came last.
func (u *tunedUnit) assignments(read func(tunedLine) []Assignment) (all []Assignment) {
	byKey := map[string]tunedLines{}
	var keys []string
	for _, line := range u.lines {
		if byKey[line.key] == nil {
			keys = append(keys, line.key)
		}
		byKey[line.key] = append(byKey[line.key], line)
	}
	for _, key := range keys {
		for i, line := range byKey[key] {
			for _, a := range read(line) {
				a.Stage = Tuned
				a.Name = path.Base(line.path)
				a.Path = line.path
				a.Line = line.number
				a.Shadowed = i < len(byKey[key])-1
				all = append(all, a)
			}
		}
	}
	return all
}

// sysctlLine takes the key literally: tuned knows no globs, slashes or leading dash.
func (t *tuned) sysctlLine(line tunedLine) []Assignment {
	if !isPoolKey(line.key) {
		return nil
	}
	var a Assignment
	value := t.expand(strings.Trim(line.value, `"`))
	value, a.AtLeast = strings.CutPrefix(value, ">")
	if !a.AtLeast {
		value, a.AtMost = strings.CutPrefix(value, "<")
	}
	a.Pages = ParseCount(strings.TrimSpace(value))
	return []Assignment{a}
}

var sysfsCount = regexp.MustCompile(`^/sys/.*?(?:/node(\d+))?/hugepages/hugepages-(\d+)kB/nr_hugepages(?:_mempolicy)?$`)

// sysfsLine has an assignment for each pool or node that the line's wildcards reach.
func (t *tuned) sysfsLine(line tunedLine) (all []Assignment) {
	pattern := strings.ReplaceAll(path.Clean(line.key), "[!", "[^")
	// Other lines may have wildcards that reach thousands of files.
	if wanted, _ := path.Match(path.Base(pattern), "nr_hugepages"); !wanted && !strings.Contains(pattern, "nr_huge") {
		return nil
	}
	for _, file := range t.root.Glob(pattern) {
		if m := sysfsCount.FindStringSubmatch(file); m != nil {
			kB, _ := strconv.ParseInt(m[2], 10, 64)
			a := Assignment{Size: size.PageSize(kB << 10), Pages: ParseCount(t.expand(line.value))}
			if nodes := ParseNodes(m[1]); nodes != nil {
				a.Node = &nodes[0]
			}
			all = append(all, a)
		}
	}
	return all
}

// reappliedLines finds the lines of a sysctl file that tuned applies again.
func (t *tuned) reappliedLines(content string) (found []Assignment) {
	for line, entry := range entries(content, "") {
		if isPoolKey(entry.key) && t.reapplies(entry.key) {
			found = append(found, Assignment{Line: line, Pages: ParseCount(entry.value)})
		}
	}
	return found
}

func (t *tuned) reapplies(key string) bool {
	return !slices.ContainsFunc(tunedList(t.main.get("reapply_sysctl_exclude")), func(pattern string) bool {
		excluded, _ := path.Match(pattern, key)
		return excluded
	})
}
