package page

import (
	"reflect"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/status"
)

const hostileMarkup = `"><img src=//x.invalid onerror=alert(1)></svg><script>alert(1)</script>`

// hostileHost has markup, control characters and a very long word in every
// string but those that the agent words itself, whatever fields a status gains.
func hostileHost() *status.Status {
	s := troubledHost()
	poison(reflect.ValueOf(s))
	return s
}

func poison(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		if !strings.HasPrefix(v.String(), hostileMarkup) {
			v.SetString(hostileMarkup + "\u202e\x1b\x00" + v.String() + "שלום" + strings.Repeat("W", 2000))
		}
	case reflect.Pointer:
		poison(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			poison(v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Name != "Frontend" && field.Name != "Role" && field.Name != "Family" {
				poison(value)
			}
		}
	}
}

func TestNoFieldCarriesControlCharactersOrEndlessText(t *testing.T) {
	answer := get(Handler(&standIn{report: hostileHost()}), "/page/data").Body.String()
	expectIn(t, answer, `\\u202e\\x1b\\x00`, "WWW…")
	for _, raw := range []string{"\u202e", `\u001b`, `\u0000`, strings.Repeat("W", maxTextLength)} {
		if _, after, found := strings.Cut(answer, raw); found {
			t.Errorf("the answer has %.20q before %.80q", raw, after)
		}
	}
}

func TestTextIsCutBetweenCharacters(t *testing.T) {
	whole := strings.Repeat("é", maxTextLength)
	expect(t, "just short enough", asJSON(t, text(whole)), `"`+whole+`"`)
	expect(t, "one more", asJSON(t, text(whole+"é")), `"`+whole+`…"`)
}
