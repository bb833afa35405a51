package compile

import (
	"context"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/topology"
)

// Roster says who the gateways are, and which VIPs they share.
type Roster struct {
	// Gateways are as their own layers leave them.
	Gateways []*topology.Gateway
	Pools    []*topology.Pool
	Waves    []topology.Wave
	Values   *alloc.Assignment
}

// Roster renders no plan. Beside an InvalidError, it may return the part that is sound.
func (c *Compiler) Roster(ctx context.Context, sources *Sources) (*Roster, error) {
	r, err := c.start(ctx, sources, nil)
	if err != nil {
		return nil, err
	}
	roster := &Roster{Pools: r.fleet.Pools, Waves: r.fleet.Waves, Values: r.values}
	for _, gateway := range r.fleet.Gateways {
		if own := r.topologyOf(gateway.Name, false).Gateway(gateway.Name); own != nil {
			gateway = own
		}
		roster.Gateways = append(roster.Gateways, gateway)
	}
	return roster, r.failure()
}
