package window

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// day is the days of the week on which a window opens, or its one date.
type day struct {
	// weekdays is by time.Weekday. With a date, it has that date's.
	weekdays [7]bool
	// date is a midnight in UTC, or zero.
	date time.Time
}

func (d day) isDate() bool { return !d.date.IsZero() }

// only is the day of the week, if there is just one.
func (d day) only() (weekday int, isOne bool) {
	weekday = slices.Index(d.weekdays[:], true)
	return weekday, weekday >= 0 && !slices.Contains(d.weekdays[weekday+1:], true)
}

// later is the days that come so many after these.
func (d day) later(days int) day {
	var moved day
	for weekday, is := range d.weekdays {
		moved.weekdays[(weekday+days)%7] = is
	}
	if d.isDate() {
		moved.date = d.date.AddDate(0, 0, days)
	}
	return moved
}

// includes goes by the date that t has in its own zone.
func (d day) includes(t time.Time) bool {
	if d.isDate() {
		return d.date.Equal(time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC))
	}
	return d.weekdays[t.Weekday()]
}

// String is as systemd's calendar events have it, from Monday on. It is "" for every day.
func (d day) String() string {
	if d.isDate() {
		return d.date.Format(time.DateOnly)
	}
	var parts []string
	name := func(i int) string { return time.Weekday(i % 7).String()[:3] }
	for first := 1; first <= 7; first++ {
		if !d.weekdays[first%7] {
			continue
		}
		last := first
		for last < 7 && d.weekdays[(last+1)%7] {
			last++
		}
		switch {
		case last-first == 6:
		case last-first >= 2:
			parts = append(parts, name(first)+".."+name(last))
		case last > first:
			parts = append(parts, name(first), name(last))
		default:
			parts = append(parts, name(first))
		}
		first = last
	}
	return strings.Join(parts, ",")
}

// dateMark stands in for a date, whose digits and dashes would otherwise be taken for times.
const dateMark = "\x00"

const monthPattern = `(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`

var (
	datePattern = regexp.MustCompile(`(?i)\b(?:\d{4}[-/]\d\d?[-/]\d\d?(?:T|\b)|\d\d?[./]\d\d?[./]\d{4}\b|` +
		`\d\d? ` + monthPattern + ` \d{4}\b|` + monthPattern + ` \d\d?,? \d{4}\b)`)
	// Those with slashes and the year last are not among them: some countries put the month first.
	dateLayouts = []string{"2006-1-2", "2006-1-2T", "2006/1/2", "2.1.2006", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}
)

// cutDates puts a dateMark in the place of each date.
func cutDates(text string) (rest string, dates []time.Time, err error) {
	if strings.Contains(text, dateMark) {
		return "", nil, errors.New("it has a NUL character")
	}
	for _, typed := range datePattern.FindAllString(text, -1) {
		date, found := readDate(strings.ToUpper(strings.ReplaceAll(typed, ",", "")))
		if !found {
			return "", nil, fmt.Errorf("%q is not a date in the order year-month-day", typed)
		}
		dates = append(dates, date)
	}
	return datePattern.ReplaceAllString(text, dateMark), dates, nil
}

func readDate(text string) (date time.Time, found bool) {
	for _, layout := range dateLayouts {
		// The years are those that systemd's timers take.
		if date, err := time.Parse(layout, text); err == nil && date.Year() >= 1970 && date.Year() < 2199 {
			return date, true
		}
	}
	return date, false
}

// parseDay reads days of the week, or a date that may have its own. It takes that date from the list.
func parseDay(text string, dates []time.Time) (d day, otherDates []time.Time, err error) {
	names := strings.ReplaceAll(text, dateMark, " ")
	if d.weekdays, err = parseWeekdays(names); err != nil || names == text {
		return d, dates, err
	}
	date := dates[0]
	switch {
	case strings.Count(text, dateMark) > 1:
		return d, nil, errors.New("it can open on only one date")
	case !d.weekdays[date.Weekday()]:
		return d, nil, fmt.Errorf("%s is a %s", date.Format(time.DateOnly), date.Weekday())
	}
	d = day{date: date}
	d.weekdays[date.Weekday()] = true
	return d, dates[1:], nil
}

func parseWeekdays(text string) (days [7]bool, err error) {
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
		first := weekday(from)
		last := weekday(to)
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
