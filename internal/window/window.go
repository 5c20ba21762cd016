// Package window reads a maintenance window, and says when it is open and when a timer has to fire for it.
package window

import (
	"fmt"
	"slices"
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
	// retry is the minutes between two tries. Every zone's offset is a multiple of it, so cron needs no zone.
	retry = 15
)

// span is a window taken apart. It goes by the clock on the wall, so a change of daylight saving time makes
// it shorter or longer, and moves neither end.
type span struct {
	// days are those on which it opens, by time.Weekday.
	days [7]bool
	// start is in minutes after midnight, and length in minutes.
	start, length int
	// zone is nil for the host's.
	zone *time.Location
}

// Limits reports whether the window is ever closed.
func (w Window) Limits() bool { return w != "" && w != Any }

// span is never open for a window whose zone the host has lost.
func (w Window) span() span {
	s, _ := parse(string(w))
	return s
}

// Open reports whether a stop may begin. now is in the host's zone.
func (w Window) Open(now time.Time) bool { return !w.Limits() || w.span().openFor(now) >= 0 }

// Closed says why no stop may begin, and is "" if one may.
func (w Window) Closed(now time.Time) string {
	if w.Open(now) {
		return ""
	}
	return "it is outside the maintenance window " + string(w)
}

// openFor is the minutes since the opening, or -1.
func (s span) openFor(t time.Time) int {
	if s.zone != nil {
		t = t.In(s.zone)
	}
	day, minutes := t.Weekday(), t.Hour()*60+t.Minute()-s.start
	if minutes < 0 {
		day, minutes = (day+6)%7, minutes+minutesPerDay
	}
	if !s.days[day] || minutes >= s.length {
		return -1
	}
	return minutes
}

// Next is the first try after now, in the window's zone. It is the zero time if there is none.
func (w Window) Next(now time.Time) time.Time {
	s := w.span()
	if s.zone != nil {
		now = now.In(s.zone)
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
		days := s.days
		if hour >= 24 {
			days = [7]bool(slices.Concat(s.days[6:], s.days[:6]))
		}
		next := hours{spellDays(days), strings.Join(minutes, ","), []string{fmt.Sprintf("%02d", hour%24)}}
		if last := len(groups) - 1; last >= 0 && groups[last].days == next.days && groups[last].minutes == next.minutes {
			groups[last].list = append(groups[last].list, next.list...)
		} else if minutes != nil {
			groups = append(groups, next)
		}
	}
	for _, g := range groups {
		lines = append(lines, s.sentence(g.days, "*-*-* "+strings.Join(g.list, ",")+":"+g.minutes+":00"))
	}
	return lines
}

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
	end := (s.start+s.length-1)%minutesPerDay + 1
	return s.sentence(spellDays(s.days), fmt.Sprintf("%02d:%02d-%02d:%02d", s.start/60, s.start%60, end/60, end%60))
}

func (s span) sentence(days, times string) string {
	if s.zone != nil {
		times += " " + s.zone.String()
	}
	return strings.TrimSpace(days + " " + times)
}

// spellDays is as systemd does it, from Monday on. It is "" for every day.
func spellDays(days [7]bool) string {
	var parts []string
	name := func(i int) string { return time.Weekday(i % 7).String()[:3] }
	for first := 1; first <= 7; first++ {
		if !days[first%7] {
			continue
		}
		last := first
		for last < 7 && days[(last+1)%7] {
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
