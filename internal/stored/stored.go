// Package stored is JSON that loses nothing, for the files that pghuge reads back.
//
// It writes what encoding/json writes, with two exceptions. Paths, options and environments need not be UTF-8, so a
// stray byte 0xNN becomes the lone surrogate \udcNN, as in Python's PEP 383. No valid string is ever spelled so.
// And a value of type error becomes its text.
package stored

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Marshal is compact, and gives equal bytes for equal values. It panics on what is not plain data, which is a bug.
func Marshal(value any) []byte {
	data, err := json.Marshal(value, jsonv1.DefaultOptionsV1(), writer)
	if err != nil {
		panic(err)
	}
	return data
}

// File is Marshal with indented lines.
func File(value any) []byte {
	var file bytes.Buffer
	_ = jsonv1.Indent(&file, Marshal(value), "", " ") // fails only on what is not JSON
	return append(file.Bytes(), '\n')
}

// Unmarshal reads what Marshal, File or encoding/json wrote into a pointer.
func Unmarshal(data []byte, into any) error {
	return json.Unmarshal(data, into, jsonv1.DefaultOptionsV1(), reader)
}

// The JSON library calls write and read with a pointer to every value. If they return errors.ErrUnsupported,
// it handles that value itself.
var (
	writer = json.WithMarshalers(json.MarshalToFunc(write))
	reader = json.WithUnmarshalers(json.UnmarshalFromFunc(read))
)

func write(e *jsontext.Encoder, pointer any) error {
	if err, ok := pointer.(*error); ok && *err != nil {
		return e.WriteValue(quote((*err).Error()))
	}
	switch v := reflect.ValueOf(pointer).Elem(); {
	case notUTF8(v):
		return e.WriteValue(quote(v.String()))
	case v.Kind() == reflect.Map && slices.ContainsFunc(v.MapKeys(), notUTF8):
		return writeMap(e, v)
	}
	return errors.ErrUnsupported
}

func notUTF8(v reflect.Value) bool {
	return v.Kind() == reflect.String && !utf8.ValidString(v.String())
}

// writeMap sorts by bytes. To the library all stray bytes are alike, so its order would vary from call to call.
func writeMap(e *jsontext.Encoder, m reflect.Value) error {
	keys := m.MapKeys()
	value := reflect.New(m.Type().Elem())
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	err := e.WriteToken(jsontext.BeginObject)
	for _, key := range keys {
		value.Elem().Set(m.MapIndex(key))
		err = errors.Join(err, e.WriteValue(quote(key.String())), json.MarshalEncode(e, value.Interface()))
	}
	return errors.Join(err, e.WriteToken(jsontext.EndObject))
}

func read(d *jsontext.Decoder, pointer any) error {
	v := reflect.ValueOf(pointer).Elem()
	target, isError := pointer.(*error)
	_, readsItself := pointer.(encoding.TextUnmarshaler)
	takesText := isError || v.Kind() == reflect.String
	if !takesText || readsItself || d.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	quoted, err := d.ReadValue()
	if err != nil {
		return err
	}
	if isError {
		*target = errors.New(unquote(quoted))
	} else {
		v.SetString(unquote(quoted))
	}
	return nil
}

func quote(text string) []byte {
	quoted := []byte{'"'}
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			quoted = fmt.Appendf(quoted, `\udc%02x`, text[i])
		} else {
			one, _ := jsontext.AppendQuote(nil, string(r))
			quoted = append(quoted, one[1:len(one)-1]...)
		}
	}
	return append(quoted, '"')
}

// escape matches a surrogate pair whole, since its second half can look like a stray byte.
var escape = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|udc([89a-f].)|u....|.)`)

func unquote(quoted []byte) string {
	return escape.ReplaceAllStringFunc(string(quoted[1:len(quoted)-1]), func(one string) string {
		if b, err := strconv.ParseUint(escape.FindStringSubmatch(one)[1], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
		text, _ := jsontext.AppendUnquote(nil, `"`+one+`"`) // any other lone surrogate gives U+FFFD
		return string(text)
	})
}
