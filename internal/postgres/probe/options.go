package probe

import (
	"context"
	"regexp"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/censor"
)

// extensionsName matches the name of an extension's setting, in the one form that a configuration file takes.
var extensionsName = regexp.MustCompile(`^[a-z_]\w*\.[a-z_]\w*$`)

// splitOptions takes the free-form settings out of the next start's options. While its server is stopped, or has yet
// to be started with them, a probe's command line would be the only one to show them.
func splitOptions(ctx context.Context, h machine.Host, i cluster.Instance) (options []string, private []pgconf.Setting) {
	given := pgconf.ParseCommandLine(i.Options).Settings
	var types censor.SettingTypes
	isFreeForm := func(s pgconf.Setting) bool { return types.IsFreeForm(s.Name, s.Value) }
	if !slices.ContainsFunc(given, isFreeForm) {
		return i.Options, nil
	}
	types = censor.ReadTypes(ctx, h, i)
	moves := map[string]bool{}
	for _, s := range given {
		// A name that the server does not know stays, so that its error does not blame a file.
		known := types.Describes(s.Name) || extensionsName.MatchString(s.Name)
		moves[s.Name] = moves[s.Name] || known && isFreeForm(s)
	}
	for rest := i.Options; len(rest) > 0; {
		option := rest[:1]
		if rest[0] == "-c" && len(rest) > 1 {
			option = rest[:2]
		}
		rest = rest[len(option):]
		if set := pgconf.ParseCommandLine(option).Settings; len(set) == 1 && moves[set[0].Name] {
			private = append(private, set[0])
		} else {
			options = append(options, option...)
		}
	}
	return options, private
}
