package health

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
)

func TestRiseAndFall(t *testing.T) {
	const rise, fall = 2, 3
	for _, test := range []struct {
		from            model.Health
		results, states string
	}{
		{model.Unknown, "+", "u"},
		{model.Unknown, "-++", "ddu"},
		{model.Up, "---", "uud"},
		{model.Up, "--+--+---", "uuuuuuuud"},
		{model.Down, "+-+-++", "dddddu"},
		{model.Down, "++---++", "duuuddu"},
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
	states := []model.Health{model.Unknown, model.Up, model.Down}
	text := must(json.Marshal(states))
	if string(text) != `["unknown","up","down"]` {
		t.Errorf("got %s", text)
	}
	var read []model.Health
	if err := json.Unmarshal(text, &read); err != nil || !slices.Equal(read, states) {
		t.Errorf("read back %v, %v", read, err)
	}
	if err := new(model.Health).UnmarshalText([]byte("sideways")); err == nil {
		t.Error("accepted an unknown state")
	}
}
