package draft

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

const lossPrefix = "unsupported: "

// Report collects what an import has to say of its input.
type Report struct {
	topology.Diagnostics
}

// Ignoref reports input that is left out, and has no bearing on traffic.
func (r *Report) Ignoref(at topology.Position, format string, args ...any) *topology.Diagnostic {
	return r.Warnf(at, "ignored: "+format, args...)
}

// Losef reports input whose effect the document does not have.
func (r *Report) Losef(at topology.Position, format string, args ...any) *topology.Diagnostic {
	return r.Warnf(at, lossPrefix+format, args...)
}

// RefuseLosses turns each loss into an error, and reports whether there is any.
func (r *Report) RefuseLosses() (refused bool) {
	for _, d := range r.Diagnostics {
		if strings.HasPrefix(d.Message, lossPrefix) {
			d.Warning, refused = false, true
		}
	}
	return refused
}

// Quote quotes foreign text, cut to a length that a message can carry.
func Quote(text string) string {
	const maxLength = 80
	if len(text) > maxLength {
		return strconv.Quote(text[:maxLength]) + "..."
	}
	return strconv.Quote(text)
}

// ParseAddress reads an IP address that has no zone.
func ParseAddress(text string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(text)
	return address, err == nil && address.Zone() == ""
}
