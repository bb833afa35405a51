package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/text/prose"
	"github.com/vipsmith/vipsmith/topology"
)

// VIP is one address of a "vrrp" pool.
type VIP struct {
	Address netip.Addr `json:"address"`
	Pool    string     `json:"pool"`
	// Services are those of its virtual router.
	Services []string `json:"services"`
	State    VIPState `json:"state"`
	// Masters names gateways, or gives the address of a router that a gateway hears.
	Masters []string `json:"masters"`
}

// VIPState says how many masters a VIP has.
type VIPState string

// The states.
const (
	OneMaster      VIPState = "ok"
	NoMaster       VIPState = "no-master"
	SeveralMasters VIPState = "several-masters"
	// ForeignMaster is for a VIP whose master is neither a member nor one of the pool's peers.
	ForeignMaster VIPState = "foreign-master"
	// Absent is for a VIP of the topology that its gateways do not have yet.
	Absent VIPState = "absent"
	// Unknown is for a VIP whose master, if it has one, gave no answer and is not heard.
	Unknown VIPState = "unknown"
)

// Separate segments may use one address.
type vipKey struct {
	segment string
	address netip.Addr
}

// testimony is what the topology and the answers say of one VIP.
type testimony struct {
	VIP
	// members are the topology's, and empty for a VIP that only agents know.
	members []*topology.Gateway
	// peers are the foreign routers that the pool expects.
	peers []netip.Addr
	// vacant says that some backup hears no master.
	vacant bool
	// sources are the addresses of the routers that answered, and heard those of their masters.
	sources, heard []netip.Addr
}

func vipsOf(roster *compile.Roster, answers []Gateway) []VIP {
	testimonies := map[vipKey]*testimony{}
	about := func(segment, pool string, address netip.Addr, services []string) *testimony {
		key := vipKey{segment, address}
		if testimonies[key] == nil {
			testimonies[key] = &testimony{VIP: VIP{Address: address, Pool: pool, Services: services, Masters: []string{}}}
		}
		return testimonies[key]
	}
	for _, pool := range roster.Pools {
		for _, router := range roster.Values.Routers(pool.Name) {
			for _, address := range router.VIPs {
				t := about(pool.Segment, pool.Name, address, router.Services)
				t.members, t.peers = router.Gateways, pool.VRRP.Peers
			}
		}
	}
	answered := map[string]bool{}
	for _, g := range answers {
		// A dry run takes no part in VRRP, and so knows nothing of it.
		if answered[g.Name] = g.Summary != nil && !g.Summary.DryRun; !answered[g.Name] {
			continue
		}
		for _, router := range g.Summary.Routers {
			for _, vip := range router.VIPs {
				about(segmentOf(roster, g, router.Pool, vip.IP), router.Pool, vip.IP, router.Services).hear(g.Name, router.RouterStatus)
			}
		}
	}
	vips := []VIP{}
	for _, key := range slices.SortedFunc(maps.Keys(testimonies), func(a, b vipKey) int {
		return cmp.Or(cmp.Compare(a.segment, b.segment), a.address.Compare(b.address))
	}) {
		isAsked := func(g *topology.Gateway) bool { _, asked := answered[g.Name]; return asked }
		if t := testimonies[key]; t.witnessed() || slices.ContainsFunc(t.members, isAsked) {
			vips = append(vips, t.verdict(answered))
		}
	}
	return vips
}

// segmentOf also finds the pool that an agent at another commit knows by another name.
func segmentOf(roster *compile.Roster, g Gateway, pool string, vip netip.Addr) string {
	segment := "pool " + pool
	for _, known := range roster.Pools {
		if known.Cluster == g.Cluster && known.Addresses.Contains(vip) {
			segment = known.Segment
		}
		if known.Name == pool {
			return known.Segment
		}
	}
	return segment
}

// witnessed reports whether some agent has the VIP.
func (t *testimony) witnessed() bool { return len(t.sources) > 0 }

func (t *testimony) hear(gateway string, router model.RouterStatus) {
	t.sources = append(t.sources, router.Source)
	switch {
	case router.Role == model.Master:
		t.Masters = append(t.Masters, gateway)
	case router.Master.IsValid():
		t.heard = append(t.heard, router.Master)
	case router.Role == model.Backup:
		t.vacant = true
	}
}

func (t *testimony) verdict(answered map[string]bool) VIP {
	silent := slices.DeleteFunc(slices.Clone(t.members), func(g *topology.Gateway) bool { return answered[g.Name] })
	foreign := false
	for _, address := range t.heard {
		// What a gateway says of itself is newer than its last advert.
		name := t.nameOf(address)
		if answered[name] || slices.Contains(t.sources, address) || slices.Contains(t.Masters, name) {
			continue
		}
		t.Masters = append(t.Masters, name)
		// A silent member may send from an address that the topology does not have.
		foreign = len(t.members) > 0 && len(silent) == 0 && !slices.Contains(t.peers, address)
	}
	switch {
	case len(t.Masters) > 1:
		t.State = SeveralMasters
	case foreign:
		t.State = ForeignMaster
	case len(t.Masters) == 1:
		t.State = OneMaster
	case len(silent) > 0 && !t.vacant:
		t.State = Unknown
	case t.witnessed():
		t.State = NoMaster
	default:
		t.State = Absent
	}
	return t.VIP
}

func (t *testimony) nameOf(address netip.Addr) string {
	for _, gateway := range t.members {
		if gateway.Address == address || gateway.Address6 == address {
			return gateway.Name
		}
	}
	return address.String()
}

// finding words a state for a list of addresses.
var finding = map[VIPState]string{
	NoMaster:       "no master",
	SeveralMasters: "more than one master",
	ForeignMaster:  "the master is outside the topology",
	Absent:         "no master, as no gateway has it yet",
	Unknown:        "master unknown",
}

func (r *Report) vipFaults(states ...VIPState) (faults []string) {
	for _, state := range states {
		var addresses []string
		for _, vip := range r.VIPs {
			if vip.State == state {
				addresses = append(addresses, vip.Address.String())
			}
		}
		if len(addresses) > 0 {
			faults = append(faults, fmt.Sprintf("%s: %s", finding[state], prose.List(addresses)))
		}
	}
	return faults
}
