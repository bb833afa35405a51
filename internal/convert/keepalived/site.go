package keepalived

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// site joins the hosts' configurations into one cluster.
type site struct {
	Options
	hosts  []*host
	report *draft.Report

	// hasGateways is false if a host's address is unknown. Then there are no pools either.
	hasGateways bool
	pools       []*pool
	poolNames   draft.Names
	floating    []draft.Floating
	placements  map[netip.Addr]draft.Placement
}

func (s *site) document() *draft.Node {
	s.hasGateways = !slices.ContainsFunc(s.hosts, func(h *host) bool { return !h.address().IsValid() })
	s.poolNames, s.placements = draft.Names{}, map[netip.Addr]draft.Placement{}
	s.nameGateways()
	s.placeRouters()
	s.placeStaticAddresses()

	at := s.hosts[0].file.At(1, 1)
	services := draft.Services(s.virtuals(), s.floating, s.report)
	if !s.hasGateways {
		for _, h := range s.hosts {
			if h.syncInterface != "" || h.timeouts != (topology.Timeouts{}) {
				s.report.Losef(h.file.At(1, 1), "lvs_sync_daemon and lvs_timeouts: only a gateway has a syncInterface and timeouts").Fix("give --gateway NAME=ADDRESS for each host")
			}
		}
		return draft.Object("", at, services)
	}
	var gateways, pools []*draft.Node
	for _, h := range s.hosts {
		gateways = append(gateways, s.gatewayNode(h))
	}
	for _, p := range s.pools {
		pools = append(pools, s.poolNode(p))
	}
	return draft.Object("", at, services,
		draft.Section("clusters", draft.Object(s.Cluster, at)), draft.Section("gateways", gateways...), draft.Section("pools", pools...))
}

func (h *host) address() netip.Addr { return cmp.Or(h.Address, h.Address6) }

// ownerOf returns the gateway whose own address this is, or nil.
func (s *site) ownerOf(address netip.Addr) *host {
	for _, h := range s.hosts {
		if address == h.Address || address == h.Address6 {
			return h
		}
	}
	return nil
}

// qualified leaves an empty name empty.
func (s *site) qualified(name string) string {
	if !s.Qualify || name == "" {
		return name
	}
	return draft.Name(s.Cluster + "-" + name)
}

// link is the interface of the host's first instance, which becomes the gateway's.
func (h *host) link() string {
	if len(h.instances) == 0 {
		return ""
	}
	return h.instances[0].link
}

func (s *site) nameGateways() {
	names := draft.Names{}
	for _, h := range s.hosts {
		switch {
		case h.Name == "" && s.hasGateways:
			h.Name = names.Take(h.guessName())
			s.report.Warnf(h.file.At(1, 1), "the gateway at %s is named %q, which must be its host name or the agent's --host", h.address(), h.Name).
				Fix("to choose the name, give --gateway NAME")
		case h.Name != "" && !h.address().IsValid() && len(h.instances) == 0:
			s.report.Warnf(h.file.At(1, 1), "gateway %q has no address, so the services run on any host", h.Name).Fix("give --gateway %s=ADDRESS", h.Name)
		}
	}
}

func (s *site) gatewayNode(h *host) *draft.Node {
	const defaultPriority = 100
	fields := []*draft.Node{draft.Text("cluster", s.Cluster), draft.Text("address", h.address().String()), draft.Text("interface", h.link()), draft.Text("syncInterface", h.syncInterface)}
	fields = append(fields, draft.Section("timeouts", draft.Duration("tcp", time.Duration(h.timeouts.TCP), 0),
		draft.Duration("tcpFin", time.Duration(h.timeouts.TCPFin), 0), draft.Duration("udp", time.Duration(h.timeouts.UDP), 0)))
	if h.Address.IsValid() && h.Address6.IsValid() {
		fields = append(fields, draft.Text("address6", h.Address6.String()))
	}
	if len(h.instances) == 0 {
		return draft.Object(h.Name, h.file.At(1, 1), fields...)
	}
	first := h.instances[0]
	return draft.Object(h.Name, first.at, append(fields,
		draft.Number("priority", first.priority, defaultPriority), draft.Texts("track", h.track), draft.Section("interfaces", h.interfaces...))...)
}

// selector is empty for all of the site's hosts.
func (s *site) selector(hosts []*host) string {
	if !s.hasGateways || len(hosts) == len(s.hosts) {
		return ""
	}
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return "name in (" + strings.Join(names, ", ") + ")"
}

// variant is a virtual server as some of the hosts have it.
type variant struct {
	draft.Virtual
	hosts []*host
}

// virtuals joins the hosts' tables. Outside a pool, each host can keep its own version of a service.
func (s *site) virtuals() []draft.Virtual {
	var order []render.Frontend
	variants := map[render.Frontend][]variant{}
	for _, h := range s.hosts {
		for _, v := range h.virtuals {
			known := variants[v.Frontend]
			if len(known) == 0 {
				order = append(order, v.Frontend)
			}
			if i := slices.IndexFunc(known, func(other variant) bool { return alike(other.Virtual, v) }); i >= 0 {
				known[i].hosts = append(known[i].hosts, h)
			} else {
				variants[v.Frontend] = append(known, variant{v, []*host{h}})
			}
		}
	}
	var virtuals []draft.Virtual
	for _, frontend := range order {
		virtuals = append(virtuals, s.place(variants[frontend])...)
	}
	for i, v := range virtuals {
		if v.Name == "" && v.Frontend.Mark != 0 {
			v.Name = v.MarkName()
		}
		virtuals[i].Name = s.qualified(v.Name)
	}
	return virtuals
}

func (s *site) place(variants []variant) []draft.Virtual {
	first := variants[0]
	var placed bool
	if first.Placement, placed = s.placements[first.Frontend.Address.Addr()]; !placed {
		// keepalived closes no address that it does not hold.
		first.Placement.Accept = first.Frontend.Mark == 0
	}
	if s.hasGateways && first.Placement.Pool == "" {
		virtuals := make([]draft.Virtual, len(variants))
		for i, v := range variants {
			virtuals[i] = v.Virtual
			virtuals[i].Placement.Accept = first.Placement.Accept
			virtuals[i].Placement.GatewaySelector = cmp.Or(s.selector(v.hosts), "cluster="+s.Cluster)
		}
		return virtuals
	}
	for _, other := range variants[1:] {
		s.report.Losef(other.At, "this virtual server differs from host to host, and the first file's is kept").
			Note(first.At, "the first is here").Fix("make them equal, or put the difference in a host layer")
	}
	selected := s.hasGateways && s.selector(first.hosts) == first.Placement.GatewaySelector
	if len(variants) == 1 && len(first.hosts) < len(s.hosts) && !selected {
		s.report.Losef(first.At, "only some of the files have this virtual server, and the other hosts will run it too")
	}
	return []draft.Virtual{first.Virtual}
}

// alike disregards where things are written, and in which order.
func alike(a, b draft.Virtual) bool {
	bare := func(v draft.Virtual) draft.Virtual {
		v.At, v.Name, v.Servers = topology.Position{}, "", slices.Clone(v.Servers)
		for i := range v.Servers {
			v.Servers[i].At = topology.Position{}
		}
		slices.SortStableFunc(v.Servers, func(a, b draft.Server) int { return a.Address.Compare(b.Address) })
		return v
	}
	return reflect.DeepEqual(bare(a), bare(b))
}
