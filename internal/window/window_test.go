package window

import (
	"os/exec"
	"strings"
	"testing"
	"time"
)

var spellings = map[Window][]string{
	"Sun 02:00-04:00": {
		"sun 2:00-4:00", "Sunday 02:00–04:00", " SUNDAYS,  02:00 - 04:00 ", "Sun\u00a002.00—04.00", "Sun 2:00am to 4:00 AM",
		"every Sun. 02:00:00..04:00:00",
	},
	"Mon..Fri 23:30-00:30 Europe/Berlin": {"mon-fri 23:30-0:30 europe/berlin", "weekdays 23:30-00:30 (Europe/Berlin)"},
	"02:00-04:00":                        {"daily 02:00-04:00", "Mon..Sun 02:00-04:00"},
	"Mon,Fri..Sun 22:00-24:00 UTC":       {"Fri to Mon 22:00-00:00 utc"},
	"Tue,Thu 00:00-24:00":                {"Thurs and Tues 0:00-24:00"},
	Any:                                  {" ANY "},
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
		"02:00-04:00 Local": "time zones", "02:00-04:00 Sun": "time zones",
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
		"02:50-03:05":             "*-*-* 02:50:00",
		"Sat,Sun 23:30-00:30 UTC": "Sat,Sun *-*-* 23:30,45:00 UTC|Mon,Sun *-*-* 00:00,15:00 UTC",
	} {
		if got := strings.Join(w.Calendar(), "|"); got != want {
			t.Errorf("%s gives %q, want %q", w, got, want)
		}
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
		next := w.Next(time.Unix(1.8e9, 0))
		if again, _ := Parse(string(w)); again != w || !w.Open(next) || len(w.Calendar()) == 0 {
			t.Errorf("%q is %q, then %q, and next open at %s", text, w, again, next)
		}
	})
}
