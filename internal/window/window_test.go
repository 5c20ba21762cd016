package window

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

var spellings = map[Window][]string{
	"Sun 02:00-04:00": {
		"sun 2:00-4:00", "Sunday 02:00–04:00", " SUNDAYS,  02:00 - 04:00 ", "Sun\u00a002.00—04.00", "Sun 2:00am to 4:00 AM",
		"every Sun. 02:00:00..04:00:00", "Sun 2am-4am", "Sun 2-4am", "on Sundays from 2 a.m. until 4 a.m.", "Sun 0200-0400",
		"Sun 02-04", "Sun 2h-4h00", "Sun between 02:00 and 04:00", "sun:02:00-sun:04:00",
	},
	"Mon..Fri 23:30-00:30 Europe/Berlin": {"mon-fri 23:30-0:30 europe/berlin", "weekdays 23:30-00:30 (Europe/Berlin)"},
	"02:00-04:00":                        {"daily 02:00-04:00", "Mon..Sun 02:00-04:00"},
	"Mon,Fri..Sun 22:00-24:00 UTC":       {"Fri to Mon 22:00-00:00 utc"},
	"Tue,Thu 00:00-24:00":                {"Thurs and Tues 0:00-24:00"},
	"Sat 22:00-04:00":                    {"Sat 22:00 - Sun 04:00", "Saturday 10pm to Sunday 4am", "Sat 22:00-4am"},
	"Fri 22:00-Mon 04:00":                {"Friday 22:00 - Monday 04:00"},
	"Sun 00:00-02:00":                    {"Sun midnight-2am", "Sun 12am-2am"},
	"2027-03-14 02:00-04:00": {
		"Sun 2027-03-14 2am-4am", "2027-3-14T02:00 - 2027-03-14T04:00", "2027/03/14 02:00-04:00", "14.03.2027 02.00-04.00",
		"14 march 2027, 02:00-04:00", "Sunday, Mar 14, 2027 2:00-4:00",
	},
	"2027-03-13 22:00-04:00 UTC":        {"2027-03-13 22:00 to 2027-03-14 04:00 GMT", "2027-03-13 22:00 - Sun 04:00 utc"},
	"2027-03-12 22:00-2027-03-15 04:00": {"2027-03-12 22:00 - Mon 04:00"},
	"02:00-04:00 Europe/Berlin":         {"02:00-04:00 CET", "02:00-04:00 cest"},
	"02:00-04:00 America/New_York":      {"02:00-04:00 EST"},
	Any:                                 {" ANY "},
}

func TestLooseSpellingsGiveTheCleanOne(t *testing.T) {
	for want, texts := range spellings {
		for _, text := range append(texts, string(want)) {
			if got, err := Parse(text); got != want || err != nil {
				t.Errorf("%q is %q (%v), want %q", text, got, err, want)
			}
		}
	}
}

func TestAWrongWindowGetsItsCauseAndTheForm(t *testing.T) {
	for text, cause := range map[string]string{
		"": "one start", "Sun 02:00": "one end", "Sun 2-4": "minutes", "Sun 02:00-04:00, Mon 02:00-04:00": "one start",
		"Son 02:00-04:00": `"son" is not a day`, "S 02:00-04:00": "not a day", "02:00-25:00": "24:00", "02:60-04:00": "24:00",
		"02:00-02:00": "ends when it starts", "2:00-4:00pm": "am or pm", "02:00-04:00 Mars/Base": "time zones",
		"02:00-04:00 Local": "time zones", "02:00-04:00 Sun": "time zones", "02:00-04:00 IST": "Europe/Berlin",
		"02:00-04:00 UTC+2": "Europe/Berlin", "11-1am": "am or pm", "03/04/2027 02:00-04:00": "year-month-day",
		"2027-02-30 02:00-04:00": "not a date", "Mon 2027-03-14 02:00-04:00": "is a Sunday",
		"Mon..Fri 22:00 - Sat 04:00": "one day", "Sun 04:00 - Sun 02:00": "does not end after",
		"2027-03-01 02:00 - 2027-03-14 04:00": "more than 6 days", "Sat 22:00 - 2027-03-14 04:00": "only its end",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), forms) {
			t.Errorf("%q gives %v, want %q and the form", text, err, cause)
		}
	}
}

func TestMidnightAndDaylightSavingTime(t *testing.T) {
	for _, test := range []struct {
		window    Window
		now, next string
		open      bool
	}{
		{"Sun 02:00-04:00", "2026-03-03 12:00", "2026-03-08 02:00", false},
		{"Sun 02:00-04:00", "2026-03-08 02:00", "2026-03-08 02:15", true},
		{"Sun 02:00-04:00", "2026-03-08 03:59", "2026-03-15 02:00", true},
		{"Sun 02:00-04:00", "2026-03-08 04:00", "2026-03-15 02:00", false},
		{"Mon..Fri 23:30-00:30", "2026-03-07 00:10", "2026-03-07 00:15", true},
		{"Mon..Fri 23:30-00:30", "2026-03-09 00:10", "2026-03-09 23:30", false},
		{"Sun 02:00-04:00 Europe/Berlin", "2026-03-29 00:59", "2026-03-29 01:00", false},
		{"Sun 02:00-04:00 Europe/Berlin", "2026-03-29 02:00", "2026-04-05 00:00", false},
		{"Sun 02:00-03:00 Europe/Berlin", "2026-03-22 03:00", "2026-04-05 00:00", false},
		{"Sun 02:00-04:00 Europe/Berlin", "2026-10-24 23:59", "2026-10-25 00:00", false},
		{"Sun 02:00-04:00 Europe/Berlin", "2026-10-25 02:59", "2026-11-01 01:00", true},
		{"Sun 02:00-04:00 CET", "2026-07-01 12:00", "2026-07-05 00:00", false},
		{"Sun 02:00-04:00 EST", "2026-07-01 12:00", "2026-07-05 06:00", false},
		{"Fri 22:00-Mon 04:00", "2026-03-08 12:00", "2026-03-08 12:15", true},
		{"2027-03-14 02:00-04:00 Asia/Tokyo", "2026-03-08 02:00", "2027-03-13 17:00", false},
		{"2027-03-13 22:00-04:00", "2027-03-14 03:00", "2027-03-14 03:15", true},
		{"2027-03-13 22:00-04:00", "2027-03-20 23:00", "0001-01-01 00:00", false},
	} {
		const layout = "2006-01-02 15:04"
		now, _ := time.Parse(layout, test.now)
		if open, next := test.window.Open(now), test.window.Next(now).UTC().Format(layout); open != test.open || next != test.next {
			t.Errorf("%+v: open is %t, and the next try at %s", test, open, next)
		}
	}
}

func TestTheCalendarHasEveryTry(t *testing.T) {
	for w, want := range map[Window]string{
		"Sun 02:00-04:00":         "Sun *-*-* 02,03:00,15,30,45:00",
		"2027-03-13 23:30-00:30":  "2027-03-13 23:30,45:00|2027-03-14 00:00,15:00",
		"02:50-03:05":             "*-*-* 02:50:00",
		"Sat,Sun 23:30-00:30 UTC": "Sat,Sun *-*-* 23:30,45:00 UTC|Mon,Sun *-*-* 00:00,15:00 UTC",
	} {
		if got := strings.Join(w.Calendar(), "|"); got != want {
			t.Errorf("%s gives %q, want %q", w, got, want)
		}
	}
}

func TestAStoredWindowGetsTodaysSpelling(t *testing.T) {
	var got []Window
	err := json.Unmarshal([]byte(`["Sun 02:00-04:00 CET", "02:00-04:00 Mars/Base", "", "any"]`), &got)
	if want := []Window{"Sun 02:00-04:00 Europe/Berlin", "02:00-04:00 Mars/Base", "", Any}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestTheCronLineKeepsEachWord(t *testing.T) {
	const word = `/srv/it's 100% $HOME\`
	times, command, _ := strings.Cut(Window("02:20-04:00").Cron([]string{"printf", "%s", word}), " * * * * ")
	out, err := exec.Command("sh", "-c", strings.ReplaceAll(command, `\%`, "%")).Output()
	if times != "5-59/15" || string(out) != word || strings.Count(command, "%") != strings.Count(command, `\%`) {
		t.Errorf("%s * * * * %s prints %q (%v)", times, command, out, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range spellings {
		f.Add(texts[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		w, err := Parse(text)
		if err != nil || w == Any {
			return
		}
		next := w.Next(time.Unix(-1e6, 0))
		if again, _ := Parse(string(w)); again != w || !w.Open(next) || len(w.Calendar()) == 0 {
			t.Errorf("%q is %q, then %q, and next open at %s", text, w, again, next)
		}
	})
}
