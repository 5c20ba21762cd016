package pgconf

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Mode is a value of huge_pages.
type Mode string

// The values of huge_pages, as the server shows them.
const (
	On  Mode = "on"
	Off Mode = "off"
	Try Mode = "try"
)

// spaces is C's isspace, which applies inside values.
const spaces = " \t\n\v\f\r"

// parseEnum folds the spellings of an enumerated value. Unlike a boolean, it cannot be abbreviated.
func parseEnum(value string) string {
	switch value = lowerASCII(value); value {
	case "true", "yes", "1":
		return "on"
	case "false", "no", "0":
		return "off"
	}
	return value
}

// ParseMode reads a value of huge_pages.
func ParseMode(value string) (Mode, error) {
	if mode := Mode(parseEnum(value)); mode == On || mode == Off || mode == Try {
		return mode, nil
	}
	return "", errors.New("cannot parse huge_pages: it must be on, off or try")
}

// ParseBool reads a boolean, which may be cut short while it stays unambiguous.
func ParseBool(value string) (bool, error) {
	switch lowerASCII(value) {
	case "on", "t", "tr", "tru", "true", "y", "ye", "yes", "1":
		return true, nil
	case "of", "off", "f", "fa", "fal", "fals", "false", "n", "no", "0":
		return false, nil
	}
	return false, errors.New("cannot parse boolean: it must be on or off")
}

// ParseInt reads an integer setting that has no unit. Like the server it takes
// octal and hexadecimal, rounds a fraction and refuses what exceeds 32 bits.
func ParseInt(value string) (int64, error) {
	number, unit, ok := cutNumber(value)
	if !ok || unit != "" {
		return 0, errors.New("cannot parse integer: it must be a number without a unit")
	}
	return round(number, "integer")
}

// memoryUnits rise by factors of 1024.
var memoryUnits = []string{"B", "kB", "MB", "GB", "TB"}

// ParseMemory reads a size and returns it in units of unitBytes (8192 for
// shared_buffers, 1024 for huge_page_size), with the server's rounding. A bare
// number is in those units already. As in the server, the result must fit 32 bits.
func ParseMemory(value string, unitBytes int64) (int64, error) {
	if unitBytes <= 0 {
		return 0, fmt.Errorf("cannot parse size: a unit of %d bytes is not positive", unitBytes)
	}
	number, unit, ok := cutNumber(value)
	power := slices.Index(memoryUnits, unit)
	if !ok || unit != "" && power < 0 {
		return 0, errors.New(
			"cannot parse size: it must be a number and at most one of the units B, kB, MB, GB and TB, in that case")
	}
	// A fraction is first rounded to the next smaller unit: 0.3GB is 307MB.
	if power > 0 {
		number = math.Ldexp(math.RoundToEven(number*1024), 10*(power-1))
	}
	if unit != "" {
		number /= float64(unitBytes)
	}
	return round(number, "size")
}

func round(number float64, what string) (int64, error) {
	number = math.RoundToEven(number)
	if number < math.MinInt32 || number > math.MaxInt32 {
		return 0, fmt.Errorf("cannot parse %s: it exceeds the 32 bits that PostgreSQL allows", what)
	}
	return int64(number), nil
}

// What C's strtol and strtod consume. Binary needs glibc 2.38 or later.
var (
	leadingInteger = regexp.MustCompile(`^[[:space:]]*([-+]?(?i:0x[[:xdigit:]]+|0b[01]+|0[0-7]*|\d+))`)
	leadingFloat   = regexp.MustCompile(`^[[:space:]]*([-+]?(?i:` +
		`0x[[:xdigit:]]+\.?[[:xdigit:]]*(?:p[-+]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))`)
)

// cutNumber splits value into a number and what follows it. The server reads an
// integer, and starts over with a float only if that overflows or stops at a
// point or an exponent. So 010 is 8 while 010.0 is 10, and 0x400B has no unit.
func cutNumber(value string) (number float64, unit string, ok bool) {
	digits, rest := cutMatch(leadingInteger, value)
	whole, err := strconv.ParseInt(digits, 0, 64)
	number = float64(whole)
	if errors.Is(err, strconv.ErrRange) || strings.IndexAny(rest, ".eE") == 0 {
		digits, rest = cutMatch(leadingFloat, value)
		if strings.ContainsAny(digits, "xX") && !strings.ContainsAny(digits, "pP") {
			digits += "p0" // optional in C, required in Go
		}
		number, err = strconv.ParseFloat(digits, 64)
	}
	return number, strings.Trim(rest, spaces), err == nil
}

func cutMatch(re *regexp.Regexp, text string) (group, rest string) {
	m := re.FindStringSubmatch(text)
	if m == nil {
		return "", text
	}
	return m[1], text[len(m[0]):]
}
