package page

import "net/netip"

// floatingRow is a VIP with no IPVS service behind it.
type floatingRow struct {
	Address  netip.Addr `json:"address"`
	Services []text     `json:"services"`
	Pool     text       `json:"pool"`
	VRID     uint8      `json:"vrid"`
	State    state      `json:"state"`
	Master   text       `json:"master"`
	// allServices are those of its router that have no frontend. It belongs to one of them.
	allServices []string
}

func floatingOf(s *snapshot) (addresses []floatingRow) {
	balancedVIPs, balanced := map[netip.Addr]bool{}, map[placement]bool{}
	for _, service := range s.services {
		balancedVIPs[service.address.Addr()], balanced[service.placement()] = true, true
	}
	for _, router := range s.routers {
		names := filtered(router.Services, func(name string) bool { return !balanced[placement{name, router.Pool, router.Family}] })
		shown, master := firstFew(names), router.master()
		for _, vip := range router.VIPs {
			if len(names) > 0 && !balancedVIPs[vip.IP] {
				addresses = append(addresses, floatingRow{vip.IP, shown, text(router.Pool), router.VRID, router.state, master, names})
			}
		}
	}
	for _, vip := range s.Addresses {
		if !balancedVIPs[vip.IP] {
			addresses = append(addresses, floatingRow{Address: vip.IP, Services: []text{}, State: state{good, "static"}, Master: "every gateway"})
		}
	}
	return addresses
}

func (f floatingRow) has(t term) bool {
	return t.inAddress(f.Address) || t.inText(f.allServices...) || t.inText(string(f.Pool))
}

func floatingRows(s *snapshot, q query) paged[floatingRow] {
	keep := func(f floatingRow) bool { return q.filter.admits(f.State.Tone, f.has) }
	return paginate(s.floating, keep, q.pageOf("floating"), routersPerPage, func(f floatingRow) floatingRow { return f })
}
