package textfile

import "testing"

func TestPlain(t *testing.T) {
	for _, test := range []struct{ name, data, want string }{
		{"empty", "", ""},
		{"one byte", "a", "a"},
		{"only a mark", "\ufeff", ""},
		{"line ends", "a\r\nb\rc\r\r\nd\n", "a\nb\nc\nd\n"},
		{"joined files", "\ufeffa\n\ufeffb\n", "a\nb\n"},
		{"UTF-16LE", "\xff\xfe\xe9\x00\r\x00\n\x00", "é\n"},
		{"UTF-16BE", "\xfe\xff\x00\xe9\x00\n", "é\n"},
		{"UTF-16 cut short", "\xff\xfea\x00b", "a\ufffd"},
		{"Latin-1", "caf\xe9", "caf\xe9"},
	} {
		if got := Plain([]byte(test.data)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
