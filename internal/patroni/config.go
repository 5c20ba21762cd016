// Package patroni reads and edits a Patroni member's local configuration, and talks to its REST API.
// No error or exported value quotes the configuration, which holds passwords.
package patroni

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pghuge/pghuge/internal/safefile"
)

// Config is one member's local configuration.
type Config struct {
	// Path is the file or directory that Patroni is started with.
	Path string `json:"Path"`
	// Files is its YAML files in the order read.
	Files []File `json:"Files"`

	Scope     string `json:"Scope"`
	Name      string `json:"Name"`
	DataDir   string `json:"DataDir"`
	ConfigDir string `json:"ConfigDir"`
	BinDir    string `json:"BinDir"`
	// Parameters is postgresql.parameters, with names in lower case.
	Parameters map[string]string `json:"Parameters"`
	// Citus says that it has a citus section.
	Citus bool `json:"Citus"`

	// values is for API alone, and is not saved with the facts.
	values values
}

// File is one YAML file.
type File struct {
	Path    string `json:"Path"`
	Content []byte `json:"Content"`
}

// values maps a path such as "restapi/listen" to its scalar.
type values map[string]string

const parametersPath = "postgresql/parameters/"

// fromEnvironment lists the settings that we need and that PATRONI_* variables override.
var fromEnvironment = map[string]string{
	"SCOPE": "scope", "NAME": "name", "CITUS_GROUP": "citus/group", "CITUS_DATABASE": "citus/database",
	"POSTGRESQL_DATA_DIR": "postgresql/data_dir", "POSTGRESQL_CONFIG_DIR": "postgresql/config_dir",
	"POSTGRESQL_BIN_DIR": "postgresql/bin_dir",
	"RESTAPI_LISTEN":     "restapi/listen", "RESTAPI_CONNECT_ADDRESS": "restapi/connect_address",
	"RESTAPI_ALLOWLIST": "restapi/allowlist/0",
	"RESTAPI_CERTFILE":  "restapi/certfile", "RESTAPI_KEYFILE": "restapi/keyfile", "RESTAPI_CAFILE": "restapi/cafile",
	"RESTAPI_USERNAME": "restapi/authentication/username", "RESTAPI_PASSWORD": "restapi/authentication/password",
	"CTL_CERTFILE": "ctl/certfile", "CTL_KEYFILE": "ctl/keyfile", "CTL_CACERT": "ctl/cacert",
}

// Load reads a configuration as Patroni does: a file, or the YAML files of a directory,
// under the environment's overrides.
func Load(files safefile.Root, path string, env map[string]string) (Config, error) {
	paths := []string{path}
	if names, err := files.ListFiles(path); err == nil {
		paths = nil
		for _, name := range names {
			if ext := filepath.Ext(name); ext == ".yml" || ext == ".yaml" {
				paths = append(paths, filepath.Join(path, name))
			}
		}
	}
	var read []File
	for _, file := range paths {
		content, err := files.ReadFile(file)
		if err != nil {
			return Config{}, fmt.Errorf("cannot read Patroni's configuration: %w", err)
		}
		read = append(read, File{file, content})
	}
	overrides := values{}
	for name, key := range fromEnvironment {
		if value := env["PATRONI_"+name]; value != "" {
			overrides[key] = value
		}
	}
	return assemble(path, read, overrides)
}

func assemble(path string, files []File, overrides values) (Config, error) {
	all := values{}
	for _, file := range files {
		_, found, err := parse(file.Content)
		if err != nil {
			return Config{}, fmt.Errorf("cannot read %s: %w", file.Path, err)
		}
		maps.Copy(all, found)
	}
	maps.Copy(all, overrides)
	c := Config{
		Path: path, Files: files, Scope: all["scope"], Name: all["name"], values: all, Parameters: map[string]string{},
		DataDir: all["postgresql/data_dir"], ConfigDir: all["postgresql/config_dir"], BinDir: all["postgresql/bin_dir"],
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if name, ok := strings.CutPrefix(key, parametersPath); ok {
			c.Parameters[strings.ToLower(name)] = all[key]
		} else if name, ok := strings.CutPrefix(key, "postgresql/parameters_"); ok {
			c.Parameters[strings.ToLower(name)] = all[key] // "role/name", as OfRole spells it
		}
	}
	c.Citus = all["citus/group"] != "" && all["citus/database"] != ""
	return c, nil
}

// With is the configuration once one of its files has other parameters.
func (c Config) With(path string, content []byte) Config {
	files := slices.Clone(c.Files)
	for i := range files {
		if files[i].Path == path {
			files[i].Content = content
		}
	}
	if changed, err := assemble(c.Path, files, nil); err == nil {
		c.Files = files
		c.Parameters = changed.Parameters
	}
	return c
}

// FileFor is the file in which to set a parameter: the last that sets it, else the last with a postgresql section.
func (c Config) FileFor(name string) (File, bool) {
	for _, prefix := range []string{parametersPath + name, "postgresql/"} {
		for _, file := range slices.Backward(c.Files) {
			_, found, _ := parse(file.Content)
			for key := range found {
				if strings.HasPrefix(key, prefix) {
					return file, true
				}
			}
		}
	}
	return File{}, false
}

// maxNodes bounds the expansion of aliases, which can grow without end.
const maxNodes = 100_000

var lineNumber = regexp.MustCompile(`^yaml: line \d+`)

func parse(content []byte) (*yaml.Node, values, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		// The library's message may quote the file, so only its line number is passed on.
		if where := lineNumber.FindString(err.Error()); where != "" {
			return nil, nil, errors.New("it is not valid YAML near " + strings.TrimPrefix(where, "yaml: "))
		}
		return nil, nil, errors.New("it is not valid YAML")
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return nil, nil, errors.New("it is not a YAML mapping")
	}
	found := values{}
	budget := maxNodes
	flatten(document.Content[0], "", found, &budget)
	if budget < 0 {
		return nil, nil, fmt.Errorf("it expands to more than %d values", maxNodes)
	}
	return document.Content[0], found, nil
}

// flatten walks the nodes itself, since Patroni's parser lets a later duplicate key win and Go's rejects it.
func flatten(node *yaml.Node, prefix string, into values, budget *int) {
	*budget -= 1 + len(prefix)/100
	if *budget < 0 {
		return
	}
	switch node.Kind {
	case yaml.AliasNode:
		flatten(node.Alias, prefix, into, budget)
	case yaml.SequenceNode:
		for i, element := range node.Content {
			flatten(element, prefix+strconv.Itoa(i)+"/", into, budget)
		}
	case yaml.MappingNode:
		// Merged keys go first, so that the mapping's own beat them.
		for _, merged := range []bool{true, false} {
			for i := 0; i+1 < len(node.Content); i += 2 {
				key := node.Content[i]
				value := node.Content[i+1]
				isMerge := key.Tag == "!!merge"
				switch {
				case isMerge != merged:
				case !merged:
					flatten(value, prefix+key.Value+"/", into, budget)
				case value.Kind == yaml.SequenceNode:
					for _, source := range slices.Backward(value.Content) {
						flatten(source, prefix, into, budget)
					}
				default:
					flatten(value, prefix, into, budget)
				}
			}
		}
	case yaml.ScalarNode:
		if node.Tag != "!!null" {
			into[strings.TrimSuffix(prefix, "/")] = node.Value
		}
	}
}
