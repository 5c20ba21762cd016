package sim

import (
	"regexp"
	"strconv"
	"strings"
)

// Settings is what a server's memory and its start depend on.
type Settings struct {
	SharedBuffers int
	HugePages     string

	library, pageSize string
	ssl               bool
}

// segment is odd, so that it never fills its last huge page. The buffers' descriptors add a fiftieth.
func (s Settings) segment() int { return s.SharedBuffers + s.SharedBuffers/100*2 + 3 }

// Pages is the huge pages that a start takes.
func (s Settings) Pages() int { return (s.segment() + pageMB - 1) / pageMB }

// assignment matches a line of postgresql.conf, and one of the parameters in Patroni's YAML.
var assignment = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*[=:][ \t]*['"]?([^'"\s#]*)`)

func parseSettings(content string) Settings {
	s := Settings{HugePages: "try"}
	for _, match := range assignment.FindAllStringSubmatch(content, -1) {
		switch match[1] {
		case "shared_buffers":
			number, inMB := strings.CutSuffix(match[2], "MB")
			s.SharedBuffers = must(strconv.Atoi(number))
			if !inMB {
				s.SharedBuffers /= blocksPerMB
			}
		case "shared_preload_libraries":
			s.library = match[2]
		case "huge_page_size":
			s.pageSize = match[2]
		case "ssl":
			s.ssl = match[2] == "on"
		case "huge_pages":
			s.HugePages = strings.ToLower(match[2])
		}
	}
	return s
}

const blocksPerMB = 128

// describedSettings is the answer to `postgres --describe-config`, up to the column of the types.
const describedSettings = "huge_page_size\tpostmaster\tMemory\tINTEGER\t\n" +
	"huge_pages\tpostmaster\tMemory\tENUM\t\n" +
	"shared_buffers\tpostmaster\tMemory\tINTEGER\t\n" +
	"shared_preload_libraries\tpostmaster\tPreloading\tSTRING\t\n" +
	"ssl\tsighup\tSSL\tBOOLEAN\t\n"

// defaults has the settings that show without a login, and that no simulated operator changes.
var defaults = map[string]string{
	"max_connections": "100", "max_worker_processes": "8", "max_wal_senders": "10", "max_prepared_transactions": "0",
	"max_locks_per_transaction": "64", "wal_level": "replica", "wal_log_hints": "off", "track_commit_timestamp": "off",
}

// show is a value as pg_settings and `postgres -C` have it.
func (s Settings) show(name string) string {
	switch name {
	case "shared_buffers":
		return strconv.Itoa(s.SharedBuffers * blocksPerMB)
	case "huge_pages":
		return s.HugePages
	case "shared_preload_libraries":
		return s.library
	case "huge_page_size":
		return map[string]string{"": "0", "0": "0", "1GB": "1048576"}[s.pageSize]
	case "ssl":
		return map[bool]string{false: "off", true: "on"}[s.ssl]
	}
	if value, known := defaults[name]; known {
		return value
	}
	panic("the simulator knows no setting " + name)
}

// setLine replaces every line that sets name, even as a comment, and keeps its indentation.
func setLine(content, name, line string) string {
	return regexp.MustCompile(`(?m)^( *)#?`+name+`\b.*$`).ReplaceAllString(content, "${1}"+line)
}

// Next is what a start would load now.
func (c *Cluster) Next() Settings { return c.nextWith(nil) }

// nextWith is Next under a command line, which beats the files.
func (c *Cluster) nextWith(args []string) Settings {
	files := c.host.read(c.configFile) + c.host.read(c.DataDir+"/postgresql.auto.conf")
	return parseSettings(files + strings.Join(optionValues(args, "-c"), "\n"))
}

func optionValues(args []string, option string) (values []string) {
	for i := 1; i < len(args); i++ {
		if args[i-1] == option {
			values = append(values, args[i])
		}
	}
	return values
}

// source is the file in which people change settings.
func (c *Cluster) source() string {
	if c.member != nil {
		return c.member.file
	}
	return c.configFile
}

// Written is what a start would load after a reboot. It differs from Next until Patroni has reloaded.
func (c *Cluster) Written() Settings { return parseSettings(c.host.read(c.source())) }

// Operators is what Written would be if pghuge had never run.
func (c *Cluster) Operators() Settings { return parseSettings(c.host.found[c.source()]) }
