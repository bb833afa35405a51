package envfile_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/internal/cli/envfile"
)

func TestValuesAreThoseOfSystemd(t *testing.T) {
	for content, want := range map[string]string{
		"A=https://h/lb.git#main":   "https://h/lb.git#main",
		" \tA \t=  x y \t\n":        "x y",
		"A=x\r\nB=y\r\n":            "x",
		"A=x\rB=y\r":                "x",
		"A=1\n#A=2\n ;A=3\nA=4\n":   "4",
		"A=\nB=y":                   "",
		`A='x \n "$y" # z '`:        `x \n "$y" # z `,
		`A="x \" \\ \$y \n 'z'"`:    `x " \ $y \n 'z'`,
		"A=\"x\\\ny\nz\"":           "xy\nz",
		"A=x,\\\n  y\n":             "x,  y",
		"A=x\\\r\nB=y":              "x",
		`A="x" 'y' z"w"`:            `xyz"w"`,
		`A=x\ \y\  `:                "x y ",
		`A=x\`:                      "x",
		"\uFEFF# settings\nA=é\n":   "é",
		"# Latin-1: \xe9\nA=x\n":    "x",
		"# continued \\\r\nA=x\r\n": "x",
	} {
		file, err := envfile.Parse([]byte(content))
		if got, isSet := file.Variables["A"]; err != nil || !isSet || got.Text != want || len(file.Mistakes) > 0 {
			t.Errorf("%q: got %+v, %v; want %q", content, file, err, want)
		}
	}
}

func TestMistakesNameTheLineAndNoSecret(t *testing.T) {
	file, err := envfile.Parse([]byte("\uFEFFA=s3cret\nexport B=s3cret\ns3cret\n# C=\\\nD=x # why\ns3cret-=\n\nE='s3cret\nF=1\n"))
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]envfile.Value{"D": {"x # why", 5}, "E": {"s3cret\nF=1\n", 8}}
	if diff := cmp.Diff(want, file.Variables); diff != "" {
		t.Error(diff)
	}
	problems := map[int]string{1: "byte-order mark", 2: `"export"`, 3: `no "="`, 4: "254", 5: "comment", 6: "name", 8: "never closed"}
	for _, m := range file.Mistakes {
		if word := problems[m.Line]; word == "" || !strings.Contains(m.Problem, word) || strings.Contains(m.Problem+m.Fix, "s3cret") {
			t.Errorf("got %+v, want %q", m, word)
		}
	}
	if len(file.Mistakes) != len(problems) {
		t.Errorf("got %+v, want %v", file.Mistakes, problems)
	}
}

func TestOtherEncodingsAreRefused(t *testing.T) {
	for _, content := range []string{"\xff\xfeA\x00=\x00x\x00", "A=\xe9"} {
		if _, err := envfile.Parse([]byte(content)); !errors.Is(err, envfile.ErrEncoding) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}
