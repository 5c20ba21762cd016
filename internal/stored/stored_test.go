package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"
)

type name string

type inner struct {
	Name name `json:"name,omitempty"`
}

// sample has a string in every place that a stored type has one, beside the other kinds of field.
type sample struct {
	inner
	Text             string
	Pointer, Absent  *string
	List, None       []string
	Keys             map[name]inner
	Numbers          map[int64]string
	Bytes, Nil, Zero []byte
	Raw              json.RawMessage
	Time             time.Time
	Timeout          time.Duration
	Share            float64
	Omitted          inner `json:"omitted,omitempty"`
}

func check(t *testing.T, a, b string) {
	t.Helper()
	value := sample{
		inner: inner{name(a)}, Text: a + b, Pointer: &b, List: []string{a, b},
		Keys:    map[name]inner{name(a): {name(b)}, name(b): {}, name(b + a): {}},
		Numbers: map[int64]string{2 << 20: a, 1 << 30: b}, Bytes: []byte(a), Zero: []byte{}, Raw: Marshal(a),
		Time: time.Unix(1e9, 0).UTC(), Timeout: time.Minute, Share: 1e-7,
	}
	data, got := Marshal(value), sample{}
	if !json.Valid(data) || !utf8.Valid(data) || !bytes.Equal(data, Marshal(value)) {
		t.Fatalf("%q, %q: not JSON, or not the same each time: %s", a, b, data)
	}
	for _, form := range [][]byte{data, File(value)} {
		if err := Unmarshal(form, &got); err != nil || !reflect.DeepEqual(got, value) {
			t.Fatalf("%q, %q: %s reads back as %#v, %v", a, b, form, got, err)
		}
	}
	if utf8.ValidString(a) && utf8.ValidString(b) {
		compact, _ := json.Marshal(value)
		indented, _ := json.MarshalIndent(value, "", " ")
		if !bytes.Equal(data, compact) || string(File(value)) != string(indented)+"\n" {
			t.Fatalf("got %s, where encoding/json gives %s", data, compact)
		}
	}
}

var pieces = []string{
	"", "caf", "é", `\`, `"`, `\udce9`, "udce9", `\ufffd`, "\ufffd", "\U0001f4e9", "<&>", "\u2028", "\x00\b\f\n\x7f",
	"\xe9", "\xe8", "\xc3", "\xa9", "\xff", "\xed\xb3\xa9", "\xf0\x9f",
}

func TestEveryStringSurvivesAndValidOnesAreSpelledAsBefore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() (text string) {
		for range random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 3000 {
		check(t, draw(), draw())
	}
}

func FuzzStrings(f *testing.F) {
	for _, piece := range pieces {
		f.Add(piece, "caf\xe9")
	}
	f.Fuzz(check)
}

func TestSpellingsOfOtherWriters(t *testing.T) {
	for quoted, want := range map[string]string{
		`"caf\udce9"`: "caf\xe9", `"caf\uDCE9"`: "caf\xe9", `"caf\ufffd"`: "caf\ufffd", `"\ud83d\udce9"`: "\U0001f4e9",
		`"\\udce9\/"`: `\udce9/`, `"\udc2f"`: "\ufffd", `"\ud83dx"`: "\ufffdx",
	} {
		var got string
		if err := Unmarshal([]byte(quoted), &got); err != nil || got != want {
			t.Errorf("%s reads as %q, %v; want %q", quoted, got, err, want)
		}
	}
}

func TestAnErrorIsItsText(t *testing.T) {
	errs := map[string]error{"caf\xe9": errors.New("no <caf\xe9>"), "empty": errors.New(""), "none": nil}
	data, got := Marshal(errs), map[string]error{}
	if want := `{"caf\udce9":"no \u003ccaf\udce9\u003e","empty":"","none":null}`; string(data) != want {
		t.Errorf("got %s, want %s", data, want)
	}
	if err := Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, errs) {
		t.Errorf("got %v, %v", got, err)
	}
}
