package fleet

import (
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// Explain puts those of a gateway's conditions that have one of the codes on one line.
func (g Gateway) Explain(codes ...status.Code) string {
	const maxDetails = 3
	var parts []string
	for _, c := range g.conditions() {
		if !slices.Contains(codes, c.Code) {
			continue
		}
		if lines := c.Lines(g.Summary.Time); len(lines) > 0 {
			c.Message += " (" + strings.Join(lines[:min(len(lines), maxDetails)], "; ") + ")"
		}
		parts = append(parts, c.Message)
	}
	return strings.Join(parts, "; ")
}

// Stops returns the services that served and have stopped, the latest first. Their times are the agent's.
func (g Gateway) Stops() []status.Line {
	for _, c := range g.conditions() {
		if c.Code == status.ServiceStopped {
			return c.Details
		}
	}
	return nil
}

// causes says why some gateways hold a commit or have lost a service, once for those that say the same.
func (r *Report) causes(names []string) (causes []string) {
	const maxCauses = 3
	var found groups[string]
	for _, g := range r.Gateways {
		if cause := g.Explain(status.CommitHeld, status.ServiceStopped); cause != "" && slices.Contains(names, g.Name) {
			found.add(cause, g.Name)
		}
	}
	for _, cause := range found.keys[:min(len(found.keys), maxCauses)] {
		causes = append(causes, "on "+prose.List(found.names[cause])+", "+cause)
	}
	return causes
}
