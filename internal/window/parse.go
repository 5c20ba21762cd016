package window

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	forms = `write it like "Sun 02:00-04:00", "Mon..Fri 23:30-00:30 Europe/Berlin", "02:00-04:00" or "any"`
	clock = `(\d\d?)[:.](\d\d)(?::00)? ?([ap]m)?`
)

var (
	rangeMark = regexp.MustCompile(`(?i) ?(?:[\p{Pd}\x{2212}\x{2026}]+|\.\.+| to ) ?`)
	shape     = regexp.MustCompile(`(?i)^(\D*?)[ ,:]*` + clock + rangeMark.String() + clock + `(?:,? \(?([^ ()]+)\)?)?$`)
	plainWord = regexp.MustCompile(`^[\w/.@:=-]+$`)
	zoneName  = regexp.MustCompile(`^[A-Za-z][\w+-]*(?:/[\w+-]+)*$`)
	zoneWord  = regexp.MustCompile(`[a-z]+`)
	dayGroups = strings.NewReplacer("every day", "", "every ", "", "daily", "", " and ", ",",
		"weekdays", "mon..fri", "weekends", "sat..sun", "weekend", "sat..sun")
)

// Parse reads a window as people type it.
func Parse(text string) (Window, error) {
	if strings.EqualFold(strings.TrimSpace(text), string(Any)) {
		return Any, nil
	}
	s, err := parse(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a window, since %w: %s", text, err, forms)
	}
	return Window(s.String()), nil
}

func parse(text string) (s span, err error) {
	parts := shape.FindStringSubmatch(strings.Join(strings.Fields(text), " "))
	if parts == nil {
		return span{}, errors.New("it needs one start and one end, each with its minutes")
	}
	start, startOK := parseClock(parts[2], parts[3], parts[4])
	end, endOK := parseClock(parts[5], parts[6], parts[7])
	switch {
	case !startOK || !endOK || start == minutesPerDay:
		return span{}, errors.New("a time is not between 00:00 and 24:00")
	case (parts[4] == "") != (parts[7] == ""):
		return span{}, errors.New("only one of its times has am or pm")
	case start == end:
		return span{}, errors.New("it ends when it starts (a whole day is 00:00-24:00)")
	}
	s.start, s.length = start, (end-start+minutesPerDay-1)%minutesPerDay+1
	if s.days, err = parseDays(parts[1]); err == nil && parts[8] != "" {
		s.zone, err = parseZone(parts[8])
	}
	if err != nil {
		return span{}, err
	}
	return s, nil
}

func parseClock(hourText, minuteText, half string) (minutes int, ok bool) {
	hour, _ := strconv.Atoi(hourText)
	minute, _ := strconv.Atoi(minuteText)
	if ok = minute < 60 && (half == "" || hour >= 1 && hour <= 12); half != "" {
		if hour %= 12; strings.EqualFold(half, "pm") {
			hour += 12
		}
	}
	return hour*60 + minute, ok && hour*60+minute <= minutesPerDay
}

func parseDays(text string) (days [7]bool, err error) {
	text = rangeMark.ReplaceAllString(dayGroups.Replace(strings.ToLower(text)), "-")
	items := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ,;/&", r) })
	if len(items) == 0 {
		items = []string{"mon-sun"}
	}
	for _, item := range items {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("%q is not a day of the week or a range of them", item)
		}
		for offset := range (last-first+7)%7 + 1 {
			days[(first+offset)%7] = true
		}
	}
	return days, nil
}

// weekday takes two or more letters of an English name, or its plural. It is -1 for anything else.
func weekday(word string) int {
	word = strings.TrimSuffix(strings.TrimSuffix(word, "."), "s")
	for day := range 7 {
		if len(word) >= 2 && strings.HasPrefix(strings.ToLower(time.Weekday(day).String()), word) {
			return day
		}
	}
	return -1
}

func parseZone(name string) (*time.Location, error) {
	titled := zoneWord.ReplaceAllStringFunc(strings.ToLower(name), func(w string) string {
		return strings.ToUpper(w[:1]) + w[1:]
	})
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		// "Local" is Go's own name, which systemd does not know.
		if zone, err := time.LoadLocation(spelling); err == nil && zoneName.MatchString(name) && spelling != "Local" {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not one of this host's time zones (see `timedatectl list-timezones`)", name)
}
