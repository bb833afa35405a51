package health

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestRiseAndFall(t *testing.T) {
	const rise, fall = 2, 3
	for _, test := range []struct {
		from            State
		results, states string
	}{
		{Unknown, "+", "u"},
		{Unknown, "-++", "ddu"},
		{Up, "---", "uud"},
		{Up, "--+--+---", "uuuuuuuud"},
		{Down, "+-+-++", "dddddu"},
		{Down, "++---++", "duuuddu"},
	} {
		v, states := verdict{state: test.from}, ""
		for _, result := range test.results {
			v = v.after(result == '+', rise, fall)
			states += v.state.String()[:1]
		}
		if states != test.states {
			t.Errorf("from %s, %s gives %s, want %s", test.from, test.results, states, test.states)
		}
	}
}

func TestStateAsText(t *testing.T) {
	states := []State{Unknown, Up, Down}
	text := must(json.Marshal(states))
	if string(text) != `["unknown","up","down"]` {
		t.Errorf("got %s", text)
	}
	var read []State
	if err := json.Unmarshal(text, &read); err != nil || !slices.Equal(read, states) {
		t.Errorf("read back %v, %v", read, err)
	}
	if err := new(State).UnmarshalText([]byte("sideways")); err == nil {
		t.Error("accepted an unknown state")
	}
}
