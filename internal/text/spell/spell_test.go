package spell

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	candidates := []string{"dr", "nat", "targetPort", "hangzhou", "gw-1", "gw-2"}
	for word, want := range map[string]string{
		"DR": "dr", "nta": "nat", "target_port": "targetPort", "hangzou": "hangzhou", "gw2": "gw-2", "gw-3": "gw-1",
		"": "", "xy": "", "beijing": "", "nat" + strings.Repeat("_", maxWordLength): "",
	} {
		if got, ok := Nearest(word, candidates); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %t; want %q", word, got, ok, want)
		}
	}
}
