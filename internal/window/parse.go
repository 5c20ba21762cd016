package window

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const forms = `write it like "Sun 02:00-04:00", "Mon..Fri 23:30-00:30 Europe/Berlin", "2027-03-14 02:00-04:00" or "any"`

var (
	rangeMark = regexp.MustCompile(`(?i) ?(?:[\p{Pd}\x{2212}\x{2026}]+|\.\.+| (?:to|until|till|through) ) ?`)
	// shape has the opening days, the start, the closing day, the end and the zone.
	shape = regexp.MustCompile(`(?i)^(\D*?)[ ,:]*(` + clockPattern + `)(?:` + rangeMark.String() + `| and )(\D*?)[ ,:]*(` +
		clockPattern + `)(?:,? \(?([^ ()]+)\)?)?$`)
	fillers   = regexp.MustCompile(`(?i)\b(?:from|between|on|at)\b`)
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

// UnmarshalText gives a stored window today's spelling. One that cannot be read stays as it is, and is never open.
func (w *Window) UnmarshalText(text []byte) error {
	*w = Window(text)
	if clean, err := Parse(string(text)); err == nil {
		*w = clean
	}
	return nil
}

func parse(text string) (span, error) {
	text, dates, err := cutDates(strings.Join(strings.Fields(fillers.ReplaceAllString(text, " ")), " "))
	if err != nil {
		return span{}, err
	}
	parts := shape.FindStringSubmatch(text)
	if parts == nil {
		return span{}, errors.New("it needs one start and one end")
	}
	start, end, err := parseClocks(parts[2], parts[4])
	if err != nil {
		return span{}, err
	}
	opening, dates, err := parseDay(parts[1], dates)
	if err != nil {
		return span{}, err
	}
	closing, _, err := parseDay(parts[3], dates)
	if err != nil {
		return span{}, err
	}

	s := span{day: opening, start: start}
	switch {
	case parts[3] != "":
		s.length, err = minutesBetween(opening, start, closing, end)
	case start == end:
		err = errors.New("it ends when it starts (a whole day is 00:00-24:00)")
	default:
		s.length = (end-start+minutesPerDay-1)%minutesPerDay + 1
	}
	if err == nil && parts[5] != "" {
		s.zone, err = parseZone(parts[5])
	}
	if err != nil {
		return span{}, err
	}
	return s, nil
}

// minutesBetween is the length of a window that names the day of its end too.
func minutesBetween(opening day, start int, closing day, end int) (int, error) {
	first, opensOnOne := opening.only()
	last, closesOnOne := closing.only()
	days := (last - first + 7) % 7
	if closing.isDate() {
		days = int(closing.date.Sub(opening.date) / (24 * time.Hour))
	}
	length := days*minutesPerDay + end - start
	switch {
	case !opensOnOne || !closesOnOne:
		return 0, errors.New("with a day for its end, it needs one day for its start and one for its end")
	case closing.isDate() && !opening.isDate():
		return 0, errors.New("only its end has a date")
	case length <= 0:
		return 0, errors.New("it does not end after it starts")
	case length > longestDays*minutesPerDay:
		return 0, fmt.Errorf("it lasts more than %d days", longestDays)
	}
	return length, nil
}
