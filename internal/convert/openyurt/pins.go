package openyurt

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
)

const leftToLock = `run "vipsmith lock" to allocate one`

// holder is the services on one VIP, which share a virtual router.
type holder struct {
	first   *service
	listens []string
}

// pins returns the vip and the vrid of a service in a pool, as far as they are valid.
func (im *importer) pins(s *service, p *pool, asked []netip.Addr) []*draft.Node {
	placed, exists := s.inPools[p.name()]
	if !exists {
		placed = value{at: s.at}
	}
	candidates := im.assignedVIPs(s, p, placed)
	if len(candidates) == 0 {
		candidates = slices.DeleteFunc(slices.Clone(asked), func(address netip.Addr) bool { return !p.addresses.Contains(address) })
	}
	vips, sharer := im.claimVIPs(s, p, placed, candidates)
	s.vips = append(s.vips, vips...)
	if len(candidates) == 0 {
		im.report.Warnf(placed.at, "Service %s has no VIP in pool %q", s, p.name()).Fix(leftToLock)
	}
	return []*draft.Node{draft.At(placed.at, draft.Text("vip", draft.AddressList(vips))), im.claimVRID(s, p, placed, sharer)}
}

// assignedVIPs prefers what the controller chose to what the status shows.
func (im *importer) assignedVIPs(s *service, p *pool, placed value) []netip.Addr {
	sources := []value{placed.annotation(desiredVIPsKey)}
	if sources[0].text() == "" {
		sources = nil
		for _, ingress := range placed.get("status", "loadBalancer", "ingress").items() {
			sources = append(sources, ingress.get("ip"))
		}
	}
	var vips []netip.Addr
	for _, source := range sources {
		for text := range strings.FieldsFuncSeq(source.text(), func(c rune) bool { return c == ',' || c == ' ' }) {
			if address, ok := draft.ParseAddress(text); ok && p.addresses.Contains(address) {
				vips = append(vips, address)
			} else {
				im.report.Losef(source.at, "Service %s: %s is not an address of pool %q, so it is left out", s, draft.Quote(text), p.name())
			}
		}
	}
	return slices.Compact(slices.SortedFunc(slices.Values(vips), netip.Addr.Compare))
}

// claimVIPs also returns an earlier service that has one of them, on other ports.
func (im *importer) claimVIPs(s *service, p *pool, placed value, candidates []netip.Addr) (vips []netip.Addr, sharer *service) {
	for _, address := range candidates {
		h := cmp.Or(p.vips[address], &holder{first: s})
		if slices.ContainsFunc(s.listens, func(port string) bool { return slices.Contains(h.listens, port) }) {
			im.report.Losef(placed.at, "Service %s: %s already serves one of its ports, so it is left out", s, address).
				Note(h.first.at, "Service %s has the address", h.first).Fix(leftToLock)
			continue
		}
		if h.first != s {
			sharer = h.first
		}
		p.vips[address], h.listens, vips = h, append(h.listens, s.listens...), append(vips, address)
	}
	return vips, sharer
}

func (im *importer) claimVRID(s *service, p *pool, placed value, sharer *service) *draft.Node {
	written := placed.annotation(vridKey)
	if label := placed.label(vridKey); written.text() == "" && label.node != nil {
		written = label
	}
	number, err := strconv.ParseUint(written.text(), 10, 8)
	switch owner := p.vrids[uint8(number)]; {
	case sharer != nil:
		if err == nil && owner != sharer {
			im.report.Losef(written.at, "Service %s shares a VIP with Service %s, and so its VRID too", s, sharer)
		}
	case written.text() == "":
		im.report.Warnf(written.at, "Service %s has no VRID in pool %q", s, p.name()).Fix(leftToLock)
	case err != nil || number == 0:
		im.report.Losef(written.at, "Service %s: %s is not a VRID from 1 to 255", s, draft.Quote(written.text())).Fix(leftToLock)
	case owner != nil:
		im.report.Losef(written.at, "Service %s: VRID %d is taken in pool %q", s, number, p.name()).
			Note(owner.inPools[p.name()].at, "Service %s keeps it", owner).Fix(leftToLock)
	default:
		p.vrids[uint8(number)] = s
		return draft.At(written.at, draft.Number("vrid", uint8(number)))
	}
	return nil
}
