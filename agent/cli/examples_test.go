package cli

import (
	"strings"
	"testing"
)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, cmd := range append(Tree("").Commands(), Tree("")) {
		count := 0
		for line := range strings.Lines(cmd.Example) {
			_, arguments, isCommand := strings.Cut(line, "pghuge ")
			if !isCommand || strings.HasPrefix(strings.TrimSpace(line), "#") {
				continue
			}
			count++
			// A quoted argument is one word.
			parts := strings.Split(arguments, `"`)
			var words []string
			for i, part := range parts {
				if i%2 == 1 {
					words = append(words, part)
				} else {
					words = append(words, strings.Fields(part)...)
				}
			}
			named, rest, err := Tree("").Find(words)
			if err == nil {
				err = named.ParseFlags(rest)
			}
			if err == nil {
				err = named.ValidateArgs(named.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", strings.TrimSpace(line), err)
			}
		}
		if count == 0 && !cmd.Hidden {
			t.Errorf("`%s --help` has no example", cmd.CommandPath())
		}
	}
}
