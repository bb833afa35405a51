package page

// A tone says how much something should worry an operator, the worst first.
// The page gives each one a colour and a shape.
type tone uint8

const (
	bad tone = iota
	warn
	// paused is out of service because someone asked for that.
	paused
	good
	// idle is out of service, as it should be.
	idle
	info
	tones
)

func (t tone) MarshalText() ([]byte, error) {
	return []byte([tones]string{"bad", "warn", "paused", "good", "idle", "info"}[t]), nil
}

func (t tone) isProblem() bool { return t <= warn }

// rank puts problems first, and leaves all else in its order.
func (t tone) rank() int { return int(min(t, paused)) }

// state is a tone with its words.
type state struct {
	Tone  tone `json:"tone"`
	Label text `json:"label"`
}

// tally counts things by tone.
type tally [tones]int

// share is the part of a tally that has one tone.
type share struct {
	Tone  tone `json:"tone"`
	Count int  `json:"count"`
}

func (t *tally) shares() []share {
	shares := []share{}
	for tone := range tones {
		if t[tone] > 0 {
			shares = append(shares, share{tone, t[tone]})
		}
	}
	return shares
}
