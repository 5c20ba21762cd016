// Package window reads a maintenance window, and says when it is open and when a timer has to fire for it.
package window

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Window is a window in its clean spelling. The empty one was not given, and is always open like Any.
type Window string

// Any is always open.
const Any Window = "any"

// Layout spells a moment for people.
const Layout = "Mon 2006-01-02 15:04 MST"

const (
	minutesPerDay = 24 * 60
	longestDays   = 6
	// retry is the minutes between two tries. Every zone's offset is a multiple of it, so cron needs no zone.
	retry = 15
)

// span is a window taken apart. It goes by the clock on the wall, so a change of daylight saving time makes
// it shorter or longer, and moves neither end.
type span struct {
	// day is when it opens.
	day day
	// start is in minutes after midnight, and length in minutes.
	start, length int
	// zone is nil for the host's.
	zone *time.Location
}

// Limits reports whether the window is ever closed.
func (w Window) Limits() bool { return w != "" && w != Any }

// span parses the window again. If the host has since lost its time zone, the result is never open.
func (w Window) span() span {
	s, _ := parse(string(w))
	return s
}

// Open reports whether a stop may begin. now is in the host's zone.
func (w Window) Open(now time.Time) bool { return !w.Limits() || w.span().openFor(now) >= 0 }

// Closed says why no stop may begin, and is "" if one may.
func (w Window) Closed(now time.Time) string {
	switch {
	case w.Open(now):
		return ""
	case w.Passed(now):
		return "the maintenance window " + string(w) + " has passed"
	}
	return "it is outside the maintenance window " + string(w)
}

// Passed reports whether a window of one date is over.
func (w Window) Passed(now time.Time) bool {
	return w.span().day.isDate() && !w.Open(now) && w.Next(now).IsZero()
}

// openFor is the minutes since the opening, or -1.
func (s span) openFor(t time.Time) int {
	if s.zone != nil {
		t = t.In(s.zone)
	}
	for back := range longestDays + 1 {
		opening := time.Date(t.Year(), t.Month(), t.Day()-back, 0, 0, 0, 0, time.UTC)
		minutes := back*minutesPerDay + t.Hour()*60 + t.Minute() - s.start
		if minutes >= 0 && minutes < s.length && s.day.includes(opening) {
			return minutes
		}
	}
	return -1
}

// Next is the first try after now, in the window's zone. It is the zero time if there is none.
func (w Window) Next(now time.Time) time.Time {
	s := w.span()
	if s.zone != nil {
		now = now.In(s.zone)
	}
	if eve := s.day.date.AddDate(0, 0, -1); eve.After(now) {
		now = eve.In(now.Location())
	}
	// Daylight saving time can skip one week's window whole.
	for minutes := range 15 * minutesPerDay {
		if t := now.Truncate(time.Minute).Add(time.Duration(minutes+1) * time.Minute); s.openFor(t)%retry == 0 {
			return t
		}
	}
	return time.Time{}
}

// Calendar is the tries as values of systemd's OnCalendar.
func (w Window) Calendar() (lines []string) {
	s := w.span()
	type hours struct {
		days, minutes string
		list          []string
	}
	var groups []hours
	for hour := s.start / 60; hour*60 < s.start+s.length; hour++ {
		var minutes []string
		for minute := s.start % retry; minute < 60; minute += retry {
			if since := hour*60 + minute - s.start; since >= 0 && since < s.length {
				minutes = append(minutes, fmt.Sprintf("%02d", minute))
			}
		}
		next := hours{s.day.later(hour / 24).String(), strings.Join(minutes, ","), []string{fmt.Sprintf("%02d", hour%24)}}
		if last := len(groups) - 1; last >= 0 && groups[last].days == next.days && groups[last].minutes == next.minutes {
			groups[last].list = append(groups[last].list, next.list...)
		} else if minutes != nil {
			groups = append(groups, next)
		}
	}
	anyDate := "*-*-* "
	if s.day.isDate() {
		anyDate = ""
	}
	for _, g := range groups {
		lines = append(lines, s.sentence(g.days, anyDate+strings.Join(g.list, ",")+":"+g.minutes+":00"))
	}
	return lines
}

var plainWord = regexp.MustCompile(`^[\w/.@:=-]+$`)

// Cron is a crontab's line that runs a command at each try, and at other times too.
func (w Window) Cron(command []string) string {
	line := fmt.Sprintf("%d-59/%d * * * *", w.span().start%retry, retry)
	for _, word := range command {
		if !plainWord.MatchString(word) {
			// cron ends a command at a bare %, and drops the backslash before one.
			word = "'" + strings.NewReplacer("'", `'\''`, "%", `'\%'`).Replace(word) + "'"
		}
		line += " " + word
	}
	return line
}

func (s span) String() string {
	daysLater := (s.start + s.length - 1) / minutesPerDay
	end := s.start + s.length - daysLater*minutesPerDay
	closing := ""
	if s.length >= minutesPerDay && daysLater > 0 {
		closing = s.day.later(daysLater).String() + " "
	}
	return s.sentence(s.day.String(), fmt.Sprintf("%02d:%02d-%s%02d:%02d", s.start/60, s.start%60, closing, end/60, end%60))
}

func (s span) sentence(days, times string) string {
	if s.zone != nil {
		times += " " + s.zone.String()
	}
	return strings.TrimSpace(days + " " + times)
}
