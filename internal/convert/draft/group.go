package draft

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

// maxVIPs is the most that one service can pin.
const maxVIPs = 4096

// service is the IPVS services that one entry of the document can stand for.
// Each port has the same servers in the same order.
type service struct {
	ports []Virtual
	vips  []netip.Addr
	// carries is nil unless the service speaks for its router.
	carries *Floating
}

// Services returns the services of a document. The ports of a VIP come together
// where they agree, and so do VIPs that are served alike.
func Services(virtuals []Virtual, floating []Floating, report *Report) *Node {
	var fitted []Virtual
	served := map[netip.Addr]bool{}
	for _, virtual := range virtuals {
		if v, ok := virtual.fit(report); ok {
			fitted, served[v.Frontend.Address.Addr()] = append(fitted, v), true
		}
	}
	slices.SortStableFunc(fitted, func(a, b Virtual) int { return a.Frontend.Compare(b.Frontend) })
	services := join(fitted)
	for i, f := range floating {
		idle := slices.DeleteFunc(slices.Clone(f.Addresses), func(address netip.Addr) bool { return served[address] })
		for vips := range slices.Chunk(idle, maxVIPs) {
			services = append(services, service{ports: []Virtual{{At: f.At, Name: f.Name, Placement: f.Placement}}, vips: vips})
		}
		if len(f.Priorities)+f.Count() > 0 {
			carrierOf(services, f.Placement).carries = &floating[i]
		}
	}

	members := map[string]int{}
	for _, s := range services {
		members[s.ports[0].Placement.Router]++
	}
	names := Names{}
	nodes := make([]*Node, len(services))
	for i, s := range services {
		nodes[i] = s.node(names.Take(s.name()), members[s.ports[0].Placement.Router] > 1)
	}
	return Section("services", nodes...)
}

// carrierOf returns the last service that is placed so, which is the one with no ports if there is any.
func carrierOf(services []service, where Placement) *service {
	for i := len(services) - 1; ; i-- {
		if services[i].ports[0].Placement == where {
			return &services[i]
		}
	}
}

func join(virtuals []Virtual) []service {
	var services []service
	byVIP := groupBy(virtuals, Virtual.sharedByPorts)
	for _, alike := range groupBy(byVIP, sharedByVIPs) {
		for some := range slices.Chunk(alike, maxVIPs) {
			s := service{ports: some[0]}
			for _, ports := range some {
				if frontend := ports[0].Frontend; frontend.Mark == 0 {
					s.vips = append(s.vips, frontend.Address.Addr())
				}
			}
			services = append(services, s)
		}
	}
	return services
}

// groupBy keeps the order in which the groups first appear.
func groupBy[T any](items []T, keyOf func(T) string) [][]T {
	var groups [][]T
	index := map[string]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

// settings spells what the schema cannot vary from port to port.
func (v Virtual) settings() string {
	var key strings.Builder
	fmt.Fprintln(&key, v.Frontend.Family, v.Frontend.Mark, v.Scheduling, max(v.Quorum, 1), v.Hysteresis, v.CloseOnDown, v.Placement)
	common := v.commonCheck()
	for _, s := range v.Servers {
		fmt.Fprintln(&key, s.Address.Addr(), s.Method, s.Tunnel, s.Weight, s.MaxConnections, s.MinConnections, s.Fallback)
		fmt.Fprintln(&key, checkKey(s.ownCheck(common)))
	}
	return key.String()
}

func (v Virtual) sharedByPorts() string {
	return v.Frontend.Address.Addr().String() + v.settings()
}

func sharedByVIPs(ports []Virtual) string {
	var key strings.Builder
	key.WriteString(ports[0].settings())
	for _, port := range ports {
		fmt.Fprintln(&key, port.Frontend.Protocol, port.Frontend.Address.Port(), checkKey(port.commonCheck()))
		for _, server := range port.Servers {
			fmt.Fprintln(&key, server.Address.Port())
		}
	}
	return key.String()
}

// commonCheck returns the check that every regular server has, or nil.
func (v Virtual) commonCheck() *topology.Check {
	var common *topology.Check
	for _, server := range v.Servers {
		if server.Fallback {
			continue
		}
		if server.Check == nil || (common != nil && checkKey(common) != checkKey(server.Check)) {
			return nil
		}
		common = server.Check
	}
	return common
}

// ownCheck is what a server must say, given what it would inherit.
func (s Server) ownCheck(inherited *topology.Check) *topology.Check {
	if checkKey(s.Check) == checkKey(inherited) {
		return nil
	}
	return cmp.Or(s.Check, &topology.Check{Type: "none"})
}

func checkKey(check *topology.Check) string {
	if check == nil {
		return ""
	}
	return fmt.Sprintf("%#v", *check)
}
