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

// LatestStop returns the service that served and was the last to stop, if any has, and whether
// that was under the commit in force. Both times are the agent's, so a wrong clock does no harm.
func (g Gateway) LatestStop() (stop status.Line, isNew bool) {
	for _, c := range g.conditions() {
		if c.Code == status.ServiceStopped && len(c.Details) > 0 {
			return c.Details[0], g.Summary.Applied != nil && !c.Time.Before(g.Summary.Applied.Time)
		}
	}
	return stop, false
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
