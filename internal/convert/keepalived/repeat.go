package keepalived

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	repeatStart = regexp.MustCompile(`^~(SEQx?|LST)\s*\(([^)]*)\)`)
	tuple       = regexp.MustCompile(`\{([^}]*)\}`)
)

// repeat expands the rest of a line once for each value of a ~SEQ or a ~LST.
func (e *expander) repeat(l line, depth int) {
	match := repeatStart.FindStringSubmatch(l.text)
	arguments, _ := e.substitute(match[2])
	names, rows := listRows(arguments)
	if match[1] != "LST" {
		names, rows = sequenceRows(arguments, match[1] == "SEQx")
	}
	if len(rows) == 0 {
		e.stop(l.at, "this ~%s gives no values, or more than %d", match[1], maxSequence).
			Fix("write ~SEQ(NAME, START, STEP, END) or ~LST(NAME, VALUE, ...)")
		return
	}
	outer := map[string]string{}
	for _, name := range names {
		if value, known := e.parameters[name]; known {
			outer[name] = value
		}
	}
	for _, row := range rows {
		for i, name := range names {
			e.parameters[name] = ""
			if i < len(row) {
				e.parameters[name] = row[i]
			}
		}
		e.spent += len(names)
		e.expand(line{l.text[len(match[0]):], l.at}, depth+1)
		if e.stopped {
			return
		}
	}
	for _, name := range names {
		delete(e.parameters, name)
	}
	maps.Copy(e.parameters, outer)
}

func splitCommas(text string) []string {
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

func listRows(arguments string) (names []string, rows [][]string) {
	if strings.HasPrefix(strings.TrimSpace(arguments), "{") {
		for _, match := range tuple.FindAllStringSubmatch(arguments, -1) {
			rows = append(rows, splitCommas(match[1]))
		}
	} else {
		rows = slices.Collect(slices.Chunk(splitCommas(arguments), 1))
	}
	if len(rows) == 0 {
		return nil, nil
	}
	return rows[0], rows[1:]
}

const maxSequence = 1 << 16

func sequenceRows(arguments string, hexadecimal bool) (names []string, rows [][]string) {
	items := splitCommas(arguments)
	var numbers []int64
	for _, item := range items[1:] {
		number, err := strconv.ParseInt(item, 0, 32)
		if err != nil {
			return nil, nil
		}
		numbers = append(numbers, number)
	}
	towards := func(distance int64) int64 { return min(1, max(-1, distance)) | 1 }
	var start, step, end int64
	switch len(numbers) {
	case 1:
		start, step, end = towards(numbers[0]), towards(numbers[0]), numbers[0]
	case 2:
		start, step, end = numbers[0], towards(numbers[1]-numbers[0]), numbers[1]
	case 3:
		start, step, end = numbers[0], numbers[1], numbers[2]
	}
	if step == 0 || (end-start)/step >= maxSequence {
		return nil, nil
	}
	base := 10
	if hexadecimal {
		base = 16
	}
	for n := start; (end-n)*towards(step) >= 0; n += step {
		rows = append(rows, []string{strconv.FormatInt(n, base)})
	}
	return items[:1], rows
}
