package doctor

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTextKeepsForeignWordsOnTheirLine(t *testing.T) {
	report := Report{Host: "gw\x1b[2J", Findings: []Finding{
		{Check: "source", Result: OK, Message: "valid"},
		{Check: "interfaces", Result: Failure, Message: "a\nok", Details: []string{"b\r"}, Fix: "bring it up", Command: "ip link set dev a up"},
		{Check: "agent", Result: Skipped, Message: "no permission"},
	}}
	const want = `ok       source      valid
failure  interfaces  a\nok
                       b\r
                     fix: bring it up
                     run: ip link set dev a up
skipped  agent       no permission

gw\x1b[2J: 1 failure, 1 skipped
`
	var got strings.Builder
	if err := report.WriteText(&got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestAShellReadsBackEachQuotedWord(t *testing.T) {
	for _, word := range []string{"eth0.100", "", "a b", "it's", `$(echo x)`, "`echo x`", `a\b`, "*", "~", "a;b", "#", "é"} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", shell("printf", "[%s]", word)).Output()
		if err != nil || string(got) != "["+word+"]" {
			t.Errorf("%q came back as %q, %v", word, got, err)
		}
	}
	if got := andThen(shell("true"), shell("ls", "a\nb")); got != "" {
		t.Errorf("got %q for a word that cannot be shown", got)
	}
}
