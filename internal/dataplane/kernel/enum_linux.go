package kernel

import (
	"fmt"
	"strconv"
	"strings"
)

// enum translates between the kernel's numbers and our names. A number with no
// name, which a foreign service may have, reads as "protocol-50" and back.
type enum[Name ~string] struct {
	noun  string
	names map[uint16]Name
}

func (e enum[Name]) name(number uint16) Name {
	if name, known := e.names[number]; known {
		return name
	}
	return Name(fmt.Sprintf("%s-%d", e.noun, number))
}

func (e enum[Name]) number(name Name) (uint16, error) {
	for number, known := range e.names {
		if known == name {
			return number, nil
		}
	}
	if digits, unnamed := strings.CutPrefix(string(name), e.noun+"-"); unnamed {
		if number, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return uint16(number), nil
		}
	}
	return 0, fmt.Errorf("unknown %s %q", e.noun, name)
}
