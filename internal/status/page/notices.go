package page

import (
	"slices"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/status"
)

// A notice is something about the host as a whole that is not as usual.
type notice struct {
	// Kind stays the same while the words change.
	Kind string `json:"kind"`
	state
	Time   time.Time `json:"time,omitzero"`
	Commit *commit   `json:"commit,omitzero"`
	Lines  []line    `json:"lines"`
}

type line struct {
	// Place is a position in a file, or whatever else the line is about.
	Place text `json:"place,omitzero"`
	Text  text `json:"text"`
	// Nested lines explain the one before.
	Nested bool `json:"nested,omitzero"`
	// Time is when it happened, or when it will end.
	Time time.Time `json:"time,omitzero"`
}

var toneOf = map[status.Severity]tone{status.Outage: bad, status.Error: bad, status.Warning: warn, status.Order: paused, status.Info: info}

func stateOf(c *status.Condition) state {
	label := c.Message
	if c.Commit == nil || c.Code == status.HistoryRewritten {
		label = strings.ToUpper(label[:1]) + label[1:]
	} else {
		label = "Commit " + label
	}
	return state{toneOf[c.Severity], text(label)}
}

// noticesOf leaves out the conditions that the rows of services and routers show.
func noticesOf(conditions []status.Condition) []notice {
	notices := []notice{}
	for _, c := range conditions {
		if slices.Contains([]status.Code{status.ServiceDown, status.ServiceDegraded, status.RouterFault, status.NoMaster}, c.Code) {
			continue
		}
		n := notice{Kind: string(c.Code), state: stateOf(&c), Time: c.Time, Lines: []line{}}
		if c.Commit != nil {
			n.Commit = commitOf(*c.Commit)
		}
		for _, detail := range c.Details {
			if !detail.Until.IsZero() {
				detail.Message = strings.TrimPrefix(detail.Message+"; ends", "; ")
			}
			n.Lines = append(n.Lines, line{text(detail.Subject), text(detail.Message), detail.Nested, detail.Until})
		}
		if c.Fix != "" {
			n.Lines = append(n.Lines, line{Text: text(c.Fix)})
		}
		notices = append(notices, n)
	}
	return notices
}
