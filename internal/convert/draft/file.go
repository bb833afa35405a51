package draft

import (
	"fmt"
	"io"
	"strings"

	"github.com/vipsmith/vipsmith/internal/text/textfile"
	"github.com/vipsmith/vipsmith/topology"
)

const maxFileSize = 256 << 20

// File is a foreign file, with Unix line ends and no byte-order mark. Its text
// need not be valid UTF-8.
type File struct {
	Name, Text string
}

// NewFile returns the file that has this content.
func NewFile(name string, content []byte) File {
	return File{name, textfile.Plain(content)}
}

// ReadFile reads a file to its end.
func ReadFile(name string, reader io.Reader) (File, error) {
	content, err := io.ReadAll(io.LimitReader(reader, maxFileSize+1))
	if err == nil && len(content) > maxFileSize {
		err = fmt.Errorf("%s is larger than %d MiB", name, maxFileSize>>20)
	}
	return NewFile(name, content), err
}

// At returns a position in the file.
func (f File) At(line, column int) topology.Position {
	return topology.Position{File: f.Name, Line: int32(line), Column: int32(column)}
}

// IsText reports a binary file, each of whose lines would otherwise be a finding.
func (f File) IsText(report *Report) bool {
	before, _, binary := strings.Cut(f.Text, "\x00")
	if binary {
		report.Errorf(f.At(1+strings.Count(before, "\n"), 1), "the file holds a zero byte, so it is not text").Fix("save it as UTF-8")
	}
	return !binary
}
