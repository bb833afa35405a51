// Package textfile is the one place where bytes become text.
package textfile

import (
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Files that were joined with cat have a byte-order mark at the start of a line.
var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "")

// Plain returns a file's text with Unix line ends and no byte-order mark. A
// mark selects UTF-16, which ">" writes in Windows PowerShell. Other bytes stay
// as they are, so that a password need not be valid UTF-8.
func Plain(data []byte) string {
	// These decoders replace what is malformed, and never fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	return lineEnds.Replace(string(text))
}

// PEM is Plain without the indentation that a block gets in YAML or in a mail.
func PEM(data []byte) []byte {
	return []byte(strings.Join(Lines(data), "\n") + "\n")
}

// Lines returns all lines of Plain, each without the space around it.
func Lines(data []byte) []string {
	lines := strings.Split(Plain(data), "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return lines
}
