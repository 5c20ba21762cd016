package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/agnivade/levenshtein"
)

// Parse reads a policy file. Its errors give the line.
func Parse(content []byte) (Policy, error) {
	switch {
	case len(content) > maxPolicySize:
		return Policy{}, fmt.Errorf("it is larger than the limit of %d MB: check that it is the right file",
			maxPolicySize>>20)
	case bytes.IndexByte(content, 0) >= 0:
		return Policy{}, errors.New("it is UTF-16 or binary: save it as UTF-8")
	}
	// Bytes from a legacy encoding can only be in comments or paths, and a path is checked again where it is used.
	text := strings.ToValidUTF8(strings.TrimPrefix(string(content), "\ufeff"), "\ufffd")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	items, err := scanPolicy(text)
	if err != nil {
		return Policy{}, err
	}
	var tables map[string]any
	if _, err := toml.Decode(text, &tables); err != nil {
		var syntax toml.ParseError
		if errors.As(err, &syntax) {
			hint := `the file is TOML, where text and sizes go in straight quotes: page_size = "2MB"`
			if strings.Contains(syntax.Message, `\u00a0`) {
				hint = "that is a no-break space, as pasted from a web page: type a plain one"
			}
			return Policy{}, fmt.Errorf("line %d: %s (%s)", syntax.Position.Line, syntax.Message, hint)
		}
		return Policy{}, err
	}
	policy, err := fromTables(tables)
	if err != nil {
		return Policy{}, locate(items, err)
	}
	if err := checkClusterEntries(policy.Clusters); err != nil {
		return Policy{}, err
	}
	return policy, nil
}

func checkClusterEntries(clusters []ClusterPolicy) error {
	numbers := map[[2]string]int{}
	for i, c := range clusters {
		locates := c.ConfigFile != "" || c.BinDir != "" || c.Unit != ""
		byName := c.Name != "" && !locates
		if c.DataDir == "" && !byName {
			return fmt.Errorf("[[cluster]] number %d needs data_dir; a name alone serves only for page_size and skip",
				i+1)
		}
		id := [2]string{"data_dir", c.DataDir}
		if c.DataDir == "" {
			id = [2]string{"name", c.Name}
		}
		if first, repeated := numbers[id]; repeated {
			return fmt.Errorf("[[cluster]] number %d repeats number %d and would be ignored: merge the two", i+1, first)
		}
		numbers[id] = i + 1
	}
	return nil
}

// locate finds the first fault and its line, given any fault of the whole file. The TOML library keeps no positions
// for values, so this looks for the shortest beginning of the file that has a fault.
func locate(items []policyItem, fault error) error {
	if len(items) == 0 {
		return fault
	}
	first := sort.Search(len(items)-1, func(last int) bool {
		var text []byte
		for _, item := range items[:last+1] {
			text = append(text, item.text...)
		}
		var tables map[string]any
		if toml.Unmarshal(append(text, items[last].closing...), &tables) != nil {
			return false
		}
		_, err := fromTables(tables)
		if err != nil {
			fault = err
		}
		return err != nil
	})
	return fmt.Errorf("line %d: %w", items[first].line, fault)
}

func fromTables(tables map[string]any) (Policy, error) {
	p := Default()
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if err := p.readTable(name, tables[name]); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (p *Policy) readTable(name string, value any) error {
	list, isList := value.([]map[string]any)
	if inline, ok := value.([]any); ok && name == "cluster" {
		for _, element := range inline {
			if err := p.readTable(name, []map[string]any{asTable(element)}); err != nil {
				return err
			}
		}
		return nil
	}
	switch table := asTable(value); {
	case name == "cluster" && isList:
		for _, table := range list {
			var c ClusterPolicy
			if err := readKeys(name, table, c.keys()); err != nil {
				return err
			}
			p.Clusters = append(p.Clusters, c)
		}
		return nil
	case name == "cluster":
		return errors.New("write [[cluster]], with two brackets")
	case table != nil && p.keys()[name] != nil:
		return readKeys(name, table, p.keys()[name])
	case p.keys()[name] != nil:
		return fmt.Errorf("write [%s], with one bracket", name)
	case table != nil || isList:
		known := append(slices.Sorted(maps.Keys(p.keys())), "cluster")
		return fmt.Errorf("unknown table %q; the nearest known one is %q", name, nearest(name, known))
	}
	return unknownKey("", name)
}

func asTable(value any) map[string]any {
	table, _ := value.(map[string]any)
	return table
}

func readKeys(table string, values map[string]any, keys keys) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		read, known := keys[name]
		if !known {
			return unknownKey(table, name)
		}
		if err := read(values[name]); err != nil {
			return fmt.Errorf("%s.%s: %w", table, name, err)
		}
	}
	return nil
}

func unknownKey(table, name string) error {
	tables := new(Policy).keys()
	tables["cluster"] = new(ClusterPolicy).keys()
	// Of two keys with one name, the one in this table is meant.
	names := slices.Sorted(maps.Keys(tables[table]))
	homes := map[string]string{}
	for _, other := range slices.Sorted(maps.Keys(tables)) {
		for _, key := range slices.Sorted(maps.Keys(tables[other])) {
			names = append(names, key)
			if homes[key] != table || table == "" {
				homes[key] = other
			}
		}
	}
	best := nearest(name, names)
	return fmt.Errorf("unknown key %q; the nearest known key is %q",
		strings.TrimPrefix(table+"."+name, "."), homes[best]+"."+best)
}

func nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), 100)])
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
}
