package topology

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/cuecontext"
)

// beyondPatterns matches the errors that only vipsmith finds. On every other
// value, the two schemas must agree.
var beyondPatterns = regexp.MustCompile(strings.Join([]string{
	`[smh]" is out of range`, `is not a multiple of`, `is reversed`, `is empty, because`, `has host bits`,
	`multicast or broadcast`, `holds more than`, `"::ffff:`, `is not a label (selector|key|value)`, `is built in`,
	`error parsing regexp`, `printable characters`,
}, "|"))

var sampleTexts = []string{
	"", " ", "a", "A", "a-b", "a_b", "a_", "a.b", "-a", "a-", "a b", "a/b", "a:b", "é", "a\n", "*", "(", "name", "tier=edge", "80", "true",
	strings.Repeat("a", 15), strings.Repeat("a", 16), strings.Repeat("a", 63), strings.Repeat("a", 64), strings.Repeat("a", 253), strings.Repeat("a", 254),
	"/", "/a", "/a b", "/a\n", ".", "example.com.",
	"0s", "5ms", "10ms", "1s", "1.5s", "1h30m", "1d", "1us", "-1s", "1 s", "9999h",
	"192.0.2.1", "192.0.2.256", "192.0.02.1", "192.0.2", " 192.0.2.1", "224.0.0.1", "2001:db8::1", "2001:DB8::1", "fe80::1%eth0", "::ffff:192.0.2.1", "2001:db8:::1",
	"192.0.2.0/24", "192.0.2.1/24", "192.0.2.0/33", "2001:db8::/120", "2001:db8::/64", "2001:db8::/129",
	"192.0.2.1-192.0.2.9", "192.0.2.1..192.0.2.9", "192.0.2.9..192.0.2.1", "192.168.0.1-168.0.3", "192.0.2.1..2001:db8::1", "2001:db8::1 .. 2001:db8::9",
	"192.0.2.1, 2001:db8::1,", "192.0.2.1,,192.0.2.2", ",", "192.0.2.1 192.0.2.2",
}

// comparison walks the shapes and the CUE schema side by side.
type comparison struct {
	*testing.T
	samples  []*Node
	seen     map[*shape]bool
	literals map[string]cue.Value
}

func TestShapesAgreeWithTheCUESchema(t *testing.T) {
	source, err := os.ReadFile("../schema/vipsmith.cue")
	if err != nil {
		t.Fatal(err)
	}
	schema := cuecontext.New().CompileBytes(source)
	if err := schema.Err(); err != nil {
		t.Fatal(err)
	}
	c := comparison{T: t, seen: map[*shape]bool{}, literals: map[string]cue.Value{}}
	c.samples = []*Node{{Kind: Bool, Text: "true"}, {Kind: Other, Text: "1.5"}, {Kind: Other, Text: "null"}}
	for _, limit := range []int64{0, 3, 32, 100, 128, 255, 599, 1000, 65535, 1<<31 - 1, 1<<32 - 1} {
		for number := limit - 1; number <= limit+1; number++ {
			c.samples = append(c.samples, &Node{Kind: Int, Text: strconv.FormatInt(number, 10)})
		}
	}
	for _, text := range sampleTexts {
		c.samples = append(c.samples, &Node{Kind: String, Text: text})
	}
	c.compare("", rootShape, schema)
}

func (c comparison) compare(path string, s *shape, value cue.Value) {
	switch {
	case s.isObject():
		c.compareFields(path, s, value)
	case c.seen[s]:
	case s.kind == Struct:
		c.compareKeys(path, s, value)
		c.compare(path+".x", s.element, entryOf(value, "x"))
	case s.kind == List:
		c.compare(path+"[]", s.element, value.LookupPath(cue.MakePath(cue.AnyIndex)))
	default:
		c.compareValues(path, s, value)
	}
	c.seen[s] = true
}

func entryOf(collection cue.Value, name string) cue.Value {
	path := cue.MakePath(cue.Str(name))
	return collection.FillPath(path, ast.NewIdent("_")).LookupPath(path)
}

var documentedDefault = regexp.MustCompile("Default: `\"?([^`\"]*)\"?`")

func (c comparison) compareFields(path string, s *shape, value cue.Value) {
	var names []string
	for fields, _ := value.Fields(cue.Optional(true)); fields.Next(); {
		name := fields.Selector().Unquoted()
		if names = append(names, name); s.fields[name] == nil {
			continue
		}
		documented := ""
		for _, comment := range fields.Value().Doc() {
			if match := documentedDefault.FindStringSubmatch(strings.ReplaceAll(comment.Text(), "\n", " ")); match != nil {
				documented = match[1]
			}
		}
		if documented != s.fields[name].preset {
			c.Errorf("%s.%s: the CUE schema gives the default %q, the shape %q", path, name, documented, s.fields[name].preset)
		}
		if !fields.IsOptional() {
			c.Errorf("%s.%s is not optional, so no layer could be partial", path, name)
		}
		c.compare(path+"."+name, s.fields[name], fields.Value())
	}
	if slices.Sort(names); !slices.Equal(names, fieldNames(s)) {
		c.Errorf("%s: the CUE schema has the fields %v, the shape %v", path, names, fieldNames(s))
	}
	if entryOf(value, "misspelt").Err() == nil {
		c.Errorf("%s: the CUE schema takes any field", path)
	}
}

func (c comparison) compareKeys(path string, s *shape, value cue.Value) {
	for _, key := range []string{"", "A", "a.b", "a_", "a-", "a b", "[::1]:80", strings.Repeat("a", 254)} {
		var problems []*problem
		if p := s.key(key); p != nil {
			problems = append(problems, p)
		}
		var refusal error
		if !value.Allows(cue.Str(key)) {
			refusal = errors.New("field not allowed")
		}
		c.judge(fmt.Sprintf("%s: name %q", path, key), problems, refusal)
	}
}

var quotedWord = regexp.MustCompile(`"([a-z0-9-]+)"`)

func (c comparison) compareValues(path string, s *shape, value cue.Value) {
	// Each side names the words that it accepts: one in its hint, the other in its source.
	words := fmt.Sprint(value)
	for _, p := range s.check(&Node{Kind: String, Text: "???"}) {
		words += p.hint
	}
	samples := slices.DeleteFunc(slices.Clone(c.samples), func(sample *Node) bool {
		// A few values of the other kinds are enough.
		return sample.Kind != s.kind && !slices.Contains([]string{"", "1", "80", "true", "1.5", "null"}, sample.Text)
	})
	for _, word := range quotedWord.FindAllStringSubmatch(words, -1) {
		samples = append(samples, &Node{Kind: String, Text: word[1]}, &Node{Kind: String, Text: strings.ToUpper(word[1])})
	}
	for _, sample := range samples {
		literal := sample.Text
		if sample.Kind == String {
			literal = strconv.Quote(literal)
		}
		if _, known := c.literals[literal]; !known {
			c.literals[literal] = cuecontext.New().CompileString(literal)
		}
		c.judge(path+": "+literal, s.check(sample), value.Unify(c.literals[literal]).Validate(cue.Concrete(true)))
	}
	if s.preset != "" && len(s.check(&Node{Kind: s.kind, Text: s.preset})) > 0 {
		c.Errorf("%s refuses its own default", path)
	}
}

func (c comparison) judge(what string, ours []*problem, theirs error) {
	switch {
	case len(ours) == 0 && theirs != nil:
		c.Errorf("%s is refused only by the CUE schema: %v", what, theirs)
	case len(ours) > 0 && theirs == nil && !beyondPatterns.MatchString(ours[0].message+ours[0].hint):
		c.Errorf("%s is refused only by the shape: %s", what, ours[0].message)
	}
}
