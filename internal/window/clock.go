package window

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// clockPattern matches 02:00, 2.30, 0200, 2h30, 2am and midnight.
const clockPattern = `\d\d?(?:[:.h]?\d\d(?::00)?|h)?(?: ?[ap]\.?m\.?)?|midnight|noon`

var clockParts = regexp.MustCompile(`^(\d\d?)(?:[:.h]?(\d\d)(?::00)?|(h))? ?(?:([ap])\.?m\.?)?$`)

// clock is a time of day as it was typed.
type clock struct {
	hour, minute int
	// half is "a" or "p", or "" for neither am nor pm.
	half string
	// bare marks one digit with nothing else, and certain a time that has no twin in the day's other half.
	bare, certain bool
}

func readClock(text string) clock {
	switch text = strings.ToLower(text); text {
	case "midnight":
		return clock{certain: true}
	case "noon":
		return clock{hour: 12, certain: true}
	}
	parts := clockParts.FindStringSubmatch(text)
	c := clock{half: parts[4], bare: len(text) == 1}
	c.hour, _ = strconv.Atoi(parts[1])
	c.minute, _ = strconv.Atoi(parts[2])
	c.certain = c.half != "" || c.hour == 0 || c.hour > 12
	return c
}

// minutes counts from midnight, and is -1 for a time that no day has.
func (c clock) minutes() int {
	hour := c.hour
	if c.half != "" {
		if hour < 1 || hour > 12 {
			return -1
		}
		hour %= 12
	}
	if c.half == "p" {
		hour += 12
	}
	if minutes := hour*60 + c.minute; c.minute < 60 && minutes <= minutesPerDay {
		return minutes
	}
	return -1
}

// parseClocks refuses what could as well be meant twelve hours later.
func parseClocks(startText, endText string) (start, end int, err error) {
	from := readClock(startText)
	to := readClock(endText)
	start = from.minutes()
	end = to.minutes()
	if to.half == "a" && start < end { // "2-4am" is the same on either kind of clock
		from.certain = true
		from.bare = false
	}
	hasHalf := from.half != "" || to.half != ""
	bothCertain := from.certain && to.certain
	switch {
	case start < 0 || end < 0 || start == minutesPerDay:
		err = errors.New("a time is not between 00:00 and 24:00")
	case hasHalf && !bothCertain:
		err = errors.New("only one of its times has am or pm")
	case from.bare || to.bare:
		err = errors.New("a time has neither its minutes nor am or pm")
	}
	return start, end, err
}
