package lastresort

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/shell"
)

// shellCommands are the built-in settings that the server hands to a shell.
var shellCommands = []string{
	"archive_command", "archive_cleanup_command", "recovery_end_command", "restore_command", "ssl_passphrase_command",
}

// earlierValues are the free-form values of a last resort. They go into a config_file that first includes the real one.
type earlierValues struct {
	instance cluster.Instance
	settings []pgconf.Setting
	// scripted are those of them that postgresql.auto.conf would beat. An option names a script that runs each.
	scripted []pgconf.Setting
}

// strongerThanFiles has the settings that beat any config_file.
func strongerThanFiles(h machine.Host, i cluster.Instance) pgconf.Config {
	auto, _ := pgconf.Load(h.Files(i), filepath.Join(i.DataDir, "postgresql.auto.conf"), "")
	return auto.With(pgconf.ParseCommandLine(i.Options).Settings)
}

func (e *earlierValues) add(s pgconf.Setting) { e.settings = append(e.settings, s) }

func (e *earlierValues) addScript(s pgconf.Setting) {
	e.add(s)
	e.scripted = append(e.scripted, s)
}

// write returns the options, as name=value, that make a server use the files.
func (e *earlierValues) write(root safefile.Root) (options []string, err error) {
	if len(e.settings) == 0 {
		return nil, nil
	}
	if err := root.MakeDir(cluster.EarlierValuesDir, 0o755); err != nil {
		return nil, err
	}
	put := func(path, content string) error {
		if err := root.Put(path, []byte(content), 0o400); err != nil {
			return err
		}
		return os.Lchown(root.Path(path), e.instance.Owner.UID, -1)
	}
	for _, s := range e.scripted {
		path := cluster.EarlierValuesPath(e.instance, s.Name)
		script, arguments := asScript(s.Value)
		if err := put(path, script); err != nil {
			return nil, err
		}
		options = append(options, s.Name+"=/bin/sh "+path+arguments)
	}
	config := configfiles.Lines(pgconf.Setting{Name: "include", Value: e.instance.ConfigFile}) + configfiles.Lines(e.settings...)
	if err := put(cluster.EarlierValuesFile(e.instance), config); err != nil {
		return nil, err
	}
	return append(options, "config_file="+cluster.EarlierValuesFile(e.instance)), nil
}

var placeholder = regexp.MustCompile(`%[fpr%]`)

// asScript turns a shell command into a script, and the arguments through which the server fills in its placeholders.
// The script pastes them into the command's text, as the server would have, so they work inside any quotes.
func asScript(command string) (script, arguments string) {
	count := 0
	text := placeholder.ReplaceAllStringFunc(shell.Quote(command), func(found string) string {
		if found == "%%" {
			return "%"
		}
		count++
		arguments += " " + shell.Quote(found)
		return fmt.Sprintf(`'"${%d}"'`, count)
	})
	return "eval 'set --;'" + text + "\n", arguments
}

// WithEarlierValues replaces the options that name those files by the settings in them.
func WithEarlierValues(h machine.Host, i cluster.Instance, overrides []pgconf.Setting) []pgconf.Setting {
	path := cluster.EarlierValuesFile(i)
	if (pgconf.Config{Settings: overrides}).Value("config_file", "") != path {
		return overrides
	}
	overrides = slices.DeleteFunc(overrides, func(s pgconf.Setting) bool {
		return strings.Contains(s.Value, cluster.EarlierValuesDir)
	})
	config, _ := pgconf.Load(h.Files(i), path, "")
	for _, s := range config.Settings {
		if s.File == path {
			overrides = append(overrides, s)
		}
	}
	return overrides
}

// DropEarlierValues deletes the files of a server that has stopped, unless its next start is a last resort.
func DropEarlierValues(h machine.Host, i cluster.Instance) {
	if slices.Contains(i.Options, lastResortMark) {
		return
	}
	for _, path := range h.Root.Glob(cluster.EarlierValuesPath(i, "*")) {
		_ = h.Root.Remove(path)
	}
}
