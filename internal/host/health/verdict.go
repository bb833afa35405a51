package health

import (
	"github.com/vipsmith/vipsmith/internal/model"
)

// verdict is the rise and fall state machine.
type verdict struct {
	state model.Health
	// streak counts the results in a row that contradict state.
	streak int
}

func (v verdict) after(passed bool, rise, fall int) verdict {
	suggested, needed := model.Down, fall
	if passed {
		suggested, needed = model.Up, rise
	}
	if v.state == model.Unknown || v.state == suggested || v.streak+1 >= needed {
		return verdict{state: suggested}
	}
	return verdict{state: v.state, streak: v.streak + 1}
}

// isFalling reports whether a target is still up, but has failed its last probe.
func (v verdict) isFalling() bool { return v.state == model.Up && v.streak > 0 }
