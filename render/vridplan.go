package render

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/topology"
)

// VRIDPlan lists the virtual routers of one pool.
type VRIDPlan struct {
	Version int    `json:"version"`
	Pool    string `json:"pool"`
	Segment string `json:"segment"`
	// Routers are sorted by family and VRID.
	Routers []plannedRouter `json:"routers"`
}

// plannedRouter is one virtual router of a VRID plan.
type plannedRouter struct {
	VRID     uint8           `json:"vrid"`
	Family   topology.Family `json:"family"`
	Services []string        `json:"services"`
	VIPs     []netip.Addr    `json:"vips"`
	// Members are sorted by falling priority, and then by name.
	Members []member `json:"members"`
}

// member is a gateway that takes part in a virtual router.
type member struct {
	Gateway  string `json:"gateway"`
	Priority uint8  `json:"priority"`
}

// PoolPlan renders a pool's VRID plan. A gateway whose priority a service or its own layers may
// change, or whom those may take out of a router, must have a plan by ownPlan.
func PoolPlan(pool *topology.Pool, values *alloc.Assignment, ownPlan func(gateway string) *HostPlan) *VRIDPlan {
	plan := &VRIDPlan{Version: PlanVersion, Pool: pool.Name, Segment: pool.Segment, Routers: []plannedRouter{}}
	type identity struct {
		gateway string
		family  topology.Family
		vrid    uint8
	}
	// For such a gateway, that has its priority in each router that it is still in.
	hasOwn, priorities := map[string]bool{}, map[identity]uint8{}
	for _, gateway := range pool.Gateways {
		own := ownPlan(gateway.Name)
		for i := 0; own != nil && i < len(own.Routers); i++ {
			if router := own.Routers[i]; router.Pool == pool.Name {
				priorities[identity{gateway.Name, router.Family, router.VRID}] = own.PriorityOf(&router)
			}
		}
		hasOwn[gateway.Name] = own != nil
	}
	for _, router := range values.Routers(pool.Name) {
		members := []member{}
		for _, gateway := range router.Gateways {
			if !hasOwn[gateway.Name] {
				members = append(members, member{gateway.Name, gateway.Priority})
			} else if priority, isMember := priorities[identity{gateway.Name, router.Family, router.VRID}]; isMember {
				members = append(members, member{gateway.Name, priority})
			}
		}
		slices.SortFunc(members, func(a, b member) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), strings.Compare(a.Gateway, b.Gateway))
		})
		plan.Routers = append(plan.Routers, plannedRouter{router.VRID, router.Family, router.Services, router.VIPs, members})
	}
	return plan
}

// JSON returns the content of vrid-plan.json.
func (p *VRIDPlan) JSON() []byte {
	return indented(p)
}
