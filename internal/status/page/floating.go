package page

import "net/netip"

// floating is a VIP with no IPVS service behind it.
type floating struct {
	address netip.Addr
	// services are those of its router that have no frontend. It belongs to one of them.
	services []string
	// router is nil for a VIP of a "static" pool.
	router *router
}

type floatingRow struct {
	Address  netip.Addr `json:"address"`
	Services []text     `json:"services"`
	Pool     text       `json:"pool"`
	VRID     uint8      `json:"vrid"`
	State    state      `json:"state"`
	Master   text       `json:"master"`
}

func floatingOf(s *snapshot) (addresses []floating) {
	balancedVIPs, balanced := map[netip.Addr]bool{}, map[placement]bool{}
	for _, service := range s.services {
		balancedVIPs[service.address.Addr()], balanced[service.placement()] = true, true
	}
	for _, router := range s.routers {
		names := those(router.Services, func(name string) bool { return !balanced[placement{name, router.Pool, router.Family}] })
		for _, vip := range router.VIPs {
			if len(names) > 0 && !balancedVIPs[vip.IP] {
				addresses = append(addresses, floating{vip.IP, names, router})
			}
		}
	}
	for _, vip := range s.Addresses {
		if !balancedVIPs[vip.IP] {
			addresses = append(addresses, floating{address: vip.IP})
		}
	}
	return addresses
}

func (f floating) row() floatingRow {
	if f.router == nil {
		return floatingRow{Address: f.address, Services: []text{}, State: state{good, "static"}, Master: "every gateway"}
	}
	return floatingRow{f.address, firstFew(f.services, maxNamed, verbatim), text(f.router.Pool), f.router.VRID, f.router.state, f.router.master()}
}

func (f floating) has(t term) bool {
	return t.inAddress(f.address) || t.inText(f.services...) || (f.router != nil && t.inText(f.router.Pool))
}

func floatingRows(s *snapshot, q query) paged[floatingRow] {
	keep := func(f floating) bool { return q.filter.admits(f.tone(), f.has) }
	return paginate(s.floating, keep, q.pageOf("floating"), routersPerPage, floating.row)
}

func (f floating) tone() tone {
	if f.router == nil {
		return good
	}
	return f.router.state.Tone
}
