package page

import (
	"github.com/vipsmith/vipsmith/internal/status"
)

// A verdict leads with the worst finding, and names the others.
type verdict struct {
	state
	Others []state `json:"others"`
}

func verdictOf(s *snapshot) verdict {
	findings := []state{}
	for _, c := range s.Conditions {
		if c.Severity != status.Info {
			findings = append(findings, stateOf(&c))
		}
	}
	if len(findings) > 0 && findings[0].Tone.isProblem() {
		return verdict{findings[0], findings[1:]}
	}
	return verdict{allClear(s), findings}
}

func allClear(s *snapshot) state {
	switch {
	case s.DryRun:
		return state{info, "Dry run: this agent changes nothing"}
	case len(s.services) == 1:
		return state{good, "The service is healthy"}
	case len(s.services) > 1:
		return state{good, textf("All %d services are healthy", len(s.services))}
	case len(s.routers) > 0:
		return state{good, "Every floating address has a master"}
	default:
		return state{idle, "This host has no services to balance"}
	}
}
