package health

import (
	"fmt"
	"slices"
	"time"
)

// State says whether a target is healthy.
type State uint8

// A target is Unknown until its first probe, unless it is watched with a state.
const (
	Unknown State = iota
	Up
	Down
)

var stateNames = []string{Unknown: "unknown", Up: "up", Down: "down"}

func (s State) String() string {
	if int(s) >= len(stateNames) {
		return fmt.Sprintf("State(%d)", uint8(s))
	}
	return stateNames[s]
}

// MarshalText implements encoding.TextMarshaler.
func (s State) MarshalText() ([]byte, error) {
	return []byte(s.String()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a health state; use unknown, up or down", text)
	}
	*s = State(i)
	return nil
}

// Status is what a Monitor knows of one target.
type Status struct {
	State State `json:"state"`
	// Since is when State last changed, or else when watching began.
	Since time.Time `json:"since"`
	// LastError is short and printable. A pass that leaves the target Up clears it.
	LastError string `json:"lastError,omitzero"`
	// Answered is whether a probe has passed or failed since watching began. A
	// probe that this host lacked the resources to make does neither.
	Answered bool `json:"answered"`
}

// verdict is the rise and fall state machine.
type verdict struct {
	state State
	// dissent counts the results in a row that contradict state.
	dissent int
}

func (v verdict) after(passed bool, rise, fall int) verdict {
	suggested, needed := Down, fall
	if passed {
		suggested, needed = Up, rise
	}
	if v.state == Unknown || v.state == suggested || v.dissent+1 >= needed {
		return verdict{state: suggested}
	}
	return verdict{state: v.state, dissent: v.dissent + 1}
}
