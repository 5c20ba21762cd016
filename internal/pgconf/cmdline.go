package pgconf

import (
	"regexp"
	"strconv"
	"strings"
)

// CommandLine is what the arguments of a postgres process say.
type CommandLine struct {
	DataDir  string    // as given to -D, so perhaps relative; "" without one
	Settings []Setting // in rising precedence
	// Server is false for the binary's other jobs: --single, --boot, --check,
	// -C, --version, --help, --describe-config and --fork*.
	Server bool
}

// optionsWithArgument includes -o, which went away in PostgreSQL 14.
const optionsWithArgument = "BCcDdfhkNoprStW-"

// optionSettings are the options whose argument is a setting's value.
var optionSettings = map[string]string{
	"B": "shared_buffers",
	"h": "listen_addresses",
	"k": "unix_socket_directories",
	"N": "max_connections",
	"p": "port",
	"S": "work_mem",
	"W": "post_auth_delay",
}

// shorthands are the options that stand for a fixed assignment. Of the
// argument of -f and -t, only the first letters count.
var shorthands = []struct{ option, argument, name, value string }{
	{"E", "", "log_statement", "all"},
	{"e", "", "datestyle", "euro"},
	{"F", "", "fsync", "false"},
	{"f", "b", "enable_bitmapscan", "false"},
	{"f", "h", "enable_hashjoin", "false"},
	{"f", "i", "enable_indexscan", "false"},
	{"f", "m", "enable_mergejoin", "false"},
	{"f", "n", "enable_nestloop", "false"},
	{"f", "o", "enable_indexonlyscan", "false"},
	{"f", "s", "enable_seqscan", "false"},
	{"f", "t", "enable_tidscan", "false"},
	{"i", "", "listen_addresses", "*"},
	{"l", "", "ssl", "true"},
	{"O", "", "allow_system_table_mods", "true"},
	{"P", "", "ignore_system_indexes", "true"},
	{"s", "", "log_statement_stats", "true"},
	{"t", "e", "log_executor_stats", "true"},
	{"t", "pa", "log_parser_stats", "true"},
	{"t", "pl", "log_planner_stats", "true"},
}

// debugSettings are what -d turns on, each from a level upwards.
var debugSettings = []struct {
	level       int
	name, value string
}{
	{1, "log_connections", "true"},
	{1, "log_disconnections", "true"},
	{2, "log_statement", "all"},
	{3, "debug_print_parse", "true"},
	{4, "debug_print_plan", "true"},
	{5, "debug_print_rewritten", "true"},
}

// ParseCommandLine reads a postgres server's argv[1:] by its getopt rules.
// Options and operands that it does not know are skipped: a vendor's build may
// have more.
func ParseCommandLine(args []string) CommandLine {
	c := CommandLine{Server: len(args) == 0 || !strings.HasPrefix(args[0], "--fork")}
	for len(args) > 0 && args[0] != "--" {
		bundle, isOption := strings.CutPrefix(args[0], "-")
		args = args[1:]
		for isOption && bundle != "" {
			option := bundle[:1]
			bundle = bundle[1:]
			argument := ""
			if strings.Contains(optionsWithArgument, option) {
				switch {
				case bundle != "":
					argument = bundle
					bundle = ""
				case len(args) > 0:
					argument = args[0]
					args = args[1:]
				default:
					c.Server = false // it prints an error and exits
					return c
				}
			}
			c.apply(option, argument)
		}
	}
	return c
}

func (c *CommandLine) apply(option, argument string) {
	switch option {
	case "C", "V", "?":
		c.Server = false
	case "D":
		c.DataDir = argument
	case "d":
		c.debug(argument)
	case "c", "-": // to getopt, --a=b is the option "-" with the argument a=b
		name, value, ok := strings.Cut(argument, "=")
		if !ok {
			c.Server = false // --single and its like, or else an error
			return
		}
		c.set(strings.ReplaceAll(lowerASCII(name), "-", "_"), value)
	default:
		if name, ok := optionSettings[option]; ok {
			c.set(name, argument)
		}
		for _, s := range shorthands {
			if s.option == option && strings.HasPrefix(argument, s.argument) {
				c.set(s.name, s.value)
			}
		}
	}
}

// leadingLevel is what C's atoi consumes.
var leadingLevel = regexp.MustCompile(`^[[:space:]]*([-+]?\d+)`)

func (c *CommandLine) debug(argument string) {
	digits, _ := cutMatch(leadingLevel, argument)
	level, err := strconv.Atoi(digits)
	if err != nil || level <= 0 {
		c.set("log_min_messages", "notice")
		return
	}
	c.set("log_min_messages", "debug"+strconv.Itoa(level))
	for _, s := range debugSettings {
		if level >= s.level {
			c.set(s.name, s.value)
		}
	}
}

func (c *CommandLine) set(name, value string) {
	c.Settings = append(c.Settings, Setting{Name: name, Value: value})
}
