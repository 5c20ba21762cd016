package pgpool

import "strings"

// options is what Pgpool's command line says.
type options struct {
	// files has the values of the options that name a file, by their letters.
	files      map[rune]string
	foreground bool
	// signalsAnother marks `pgpool stop` and `pgpool reload`.
	signalsAnother bool
}

const (
	fileLetters  = "fFak"
	valueLetters = fileLetters + "m"
)

var longOptions = map[string]rune{
	"config-file": 'f', "pcp-file": 'F', "hba-file": 'a', "key-file": 'k', "mode": 'm', "dont-detach": 'n',
}

// parseOptions follows getopt_long: letters may be joined, a value may be attached, and a long name may be cut short.
func parseOptions(args []string) options {
	o := options{files: map[rune]string{}}
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			o.signalsAnother = o.signalsAnother || args[i] == "stop" || args[i] == "reload"
			continue
		}
		letters := shortForm(args[i])
		for at, letter := range letters {
			o.foreground = o.foreground || letter == 'n'
			if !strings.ContainsRune(valueLetters, letter) {
				continue
			}
			value := letters[at+1:]
			if value == "" && i+1 < len(args) {
				i++
				value = args[i]
			}
			if strings.ContainsRune(fileLetters, letter) {
				o.files[letter] = value
			}
			break
		}
	}
	return o
}

// shortForm is an option's letters and any attached value, without the dash.
func shortForm(option string) string {
	long, isLong := strings.CutPrefix(option, "--")
	if !isLong {
		return option[1:]
	}
	name, value, _ := strings.Cut(long, "=")
	for full, letter := range longOptions {
		if name != "" && strings.HasPrefix(full, name) {
			return string(letter) + value
		}
	}
	return ""
}
