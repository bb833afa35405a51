package openyurt

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// service has no node of its own if only its PoolServices were given.
type service struct {
	serviceID
	value
	inPools map[string]value
	// listens holds the draft.PortName of each of its ports.
	listens []string
	// vips are those that it has claimed so far, in all pools.
	vips []netip.Addr
}

func (s *service) String() string { return draft.Quote(s.namespace + "/" + s.serviceID.name) }

func (im *importer) convert(s *service, names draft.Names) *draft.Node {
	pools, choice := im.choosePools(s)
	if len(pools) == 0 {
		if !im.report.HasErrors() {
			im.report.Losef(s.at, "Service %s selects no NodePool with addresses, so it is left out", s).Fix(advice)
		}
		return nil
	}
	if s.node == nil {
		im.report.Losef(s.at, "Service %s is not among the objects, so it gets its VIPs but no ports", s).Fix(advice)
	}
	name := s.serviceID.name
	if s.namespace != "default" {
		name += "." + s.namespace
	}
	name = names.Take(name)
	ports := im.ports(s)
	fields := []*draft.Node{choice, ports, im.persistence(s), draft.Object("kubernetes", s.at,
		draft.Text("namespace", s.namespace, "default"), draft.Text("name", s.serviceID.name, name), draft.Flag("endpoints", ports != nil, false))}
	if ports != nil {
		fields = append(fields, draft.Text("method", topology.MethodNAT))
	}
	im.reportLosses(s)
	asked := im.askedVIPs(s, pools)
	defer im.checkAddresses(s)
	if len(pools) == 1 {
		return draft.Object(name, s.at, append(fields, im.pins(s, im.pools[pools[0]], asked)...)...)
	}
	var entries []*draft.Node
	for _, poolName := range pools {
		entries = append(entries, draft.Section(poolName, im.pins(s, im.pools[poolName], asked)...))
	}
	return draft.Object(name, s.at, append(fields, draft.Section("perPool", entries...))...)
}

func (im *importer) reportLosses(s *service) {
	if ranges := s.get("spec", "loadBalancerSourceRanges"); len(ranges.items()) > 0 || ranges.text() != "" {
		im.report.Losef(ranges.at, "loadBalancerSourceRanges: the agent does not filter clients")
	}
	if ranges := s.annotation(sourceRangesKey); ranges.text() != "" {
		im.report.Losef(ranges.at, "%s: the agent does not filter clients", sourceRangesKey)
	}
	if policy := s.get("spec", "externalTrafficPolicy"); policy.text() == "Local" {
		im.report.Losef(policy.at, "externalTrafficPolicy: every endpoint gets traffic, whichever node it is on")
	}
	if addresses := s.get("spec", "externalIPs"); len(addresses.items()) > 0 || addresses.text() != "" {
		im.report.Losef(addresses.at, "externalIPs: the gateways serve only the VIPs of their pools").Fix("add the addresses to a pool, and to the service's vip")
	}
}

// checkAddresses comes after the service has claimed its VIPs.
func (im *importer) checkAddresses(s *service) {
	written := s.get("spec", "loadBalancerIP")
	wanted, _ := draft.ParseAddress(written.text())
	if written.text() != "" && !slices.Contains(s.vips, wanted) {
		im.report.Losef(written.at, "loadBalancerIP: Service %s does not get %s, which its pools lack or have replaced", s, draft.Quote(written.text()))
	}
	for _, family := range s.get("spec", "ipFamilies").items() {
		isOfFamily := func(vip netip.Addr) bool { return strings.EqualFold(string(topology.FamilyOf(vip)), family.text()) }
		if len(s.get("spec", "ipFamilies").items()) > 1 && !slices.ContainsFunc(s.vips, isOfFamily) {
			im.report.Losef(family.at, "ipFamilies: Service %s has no %s VIP", s, draft.Quote(family.text())).Fix("set the service's families, if its pools offer both")
		}
	}
}

func (im *importer) ports(s *service) *draft.Node {
	var nodes []*draft.Node
	names := draft.Names{}
	for _, port := range s.get("spec", "ports").items() {
		number, err := strconv.ParseUint(port.get("port").text(), 10, 16)
		if err != nil {
			im.report.Errorf(port.get("port").at, "%s is not a port", draft.Quote(port.get("port").text())).Fix("use a number from 1 to 65535")
			continue
		}
		protocol := topology.Protocol(strings.ToLower(cmp.Or(port.get("protocol").text(), "TCP")))
		// A target that is a name differs from pod to pod, and the endpoints carry it.
		target, _ := strconv.Atoi(port.get("targetPort").text())
		usual := draft.PortName(protocol, uint16(number))
		s.listens = append(s.listens, usual)
		nodes = append(nodes, draft.Object(names.Take(cmp.Or(port.get("name").text(), usual)), port.at,
			draft.Number("port", int(number)), draft.Text("protocol", protocol, topology.TCP), draft.Number("targetPort", target, 0, int(number))))
	}
	return draft.Section("ports", nodes...)
}

func (im *importer) persistence(s *service) *draft.Node {
	if s.get("spec", "sessionAffinity").text() != "ClientIP" {
		return nil
	}
	const kubernetesDefault = "10800"
	timeout := s.get("spec", "sessionAffinityConfig", "clientIP", "timeoutSeconds")
	length, err := time.ParseDuration(cmp.Or(timeout.text(), kubernetesDefault) + "s")
	if err != nil {
		im.report.Errorf(timeout.at, "%s is not a number of seconds", draft.Quote(timeout.text())).Fix("use one from 1 to 86400")
	}
	return draft.At(timeout.at, draft.Section("persistence", draft.Duration("timeout", length, 0)))
}

// askedVIPs returns the addresses of the Service's own annotation, or else its loadBalancerIP.
func (im *importer) askedVIPs(s *service, pools []string) []netip.Addr {
	written := s.annotation(vipKey)
	if written.text() == "" {
		if address, ok := draft.ParseAddress(s.get("spec", "loadBalancerIP").text()); ok {
			return []netip.Addr{address}
		}
		return nil
	}
	fleet, ok := im.resolve(written.at, draft.Section("services", draft.Object(draft.Name(s.serviceID.name), written.at, draft.Text("vip", written.text()))))
	if !ok {
		return nil
	}
	asked := fleet.Services[0].Pins
	outside := slices.DeleteFunc(slices.Clone(asked), func(address netip.Addr) bool {
		return slices.ContainsFunc(pools, func(name string) bool { return im.pools[name].addresses.Contains(address) })
	})
	if len(outside) > 0 {
		im.report.Losef(written.at, "Service %s: none of its pools holds %s, which is left out", s, draft.AddressList(outside))
	}
	return asked
}
