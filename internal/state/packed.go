package state

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// packedPlan is a plan as it is saved. Encoding each backend as an object would
// take most of the time of a commit, and of a start, so the usual ones are rows.
type packedPlan struct {
	render.HostPlan
	Services []packedService `json:"services"`
}

type packedService struct {
	render.Service
	Rows rows `json:"rows,omitzero"`
}

// rows is a service's backends as one text, with a line for each: the address,
// method, weight, route and name, between tabs. No name holds either separator.
type rows []render.Backend

func needsNoObject(b *render.Backend) bool {
	return *b == render.Backend{Name: b.Name, Address: b.Address, Route: b.Route, Method: b.Method, Weight: b.Weight}
}

func pack(plan *render.HostPlan) *packedPlan {
	packed := &packedPlan{HostPlan: *plan, Services: make([]packedService, len(plan.Services))}
	for i, service := range plan.Services {
		usual := len(service.Backends) > 0
		for j := range service.Backends {
			usual = usual && needsNoObject(&service.Backends[j])
		}
		if packed.Services[i].Service = service; usual {
			packed.Services[i].Rows, packed.Services[i].Backends = service.Backends, nil
		}
	}
	return packed
}

func (p *packedPlan) unpack() *render.HostPlan {
	plan := p.HostPlan
	plan.Services = make([]render.Service, len(p.Services))
	for i, service := range p.Services {
		if plan.Services[i] = service.Service; service.Rows != nil {
			plan.Services[i].Backends = service.Rows
		}
	}
	return &plan
}

func (r rows) MarshalText() ([]byte, error) {
	text := make([]byte, 0, 40*len(r))
	for i := range r {
		b := &r[i]
		text = append(append(b.Address.AppendTo(text), '\t'), b.Method...)
		text = strconv.AppendUint(append(text, '\t'), uint64(b.Weight), 10)
		text = append(append(text, '\t'), b.Route...)
		text = append(append(append(text, '\t'), b.Name...), '\n')
	}
	return text, nil
}

func (r *rows) UnmarshalText(content []byte) error {
	text := string(content)
	*r = make(rows, 0, strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		var cells [4]string
		for i := range cells {
			cells[i], line, _ = strings.Cut(line, "\t")
		}
		address, addressErr := netip.ParseAddrPort(cells[0])
		weight, weightErr := strconv.ParseUint(cells[2], 10, 32)
		if err := errors.Join(addressErr, weightErr); err != nil {
			return err
		}
		*r = append(*r, render.Backend{Name: strings.TrimSuffix(line, "\n"), Address: address, Route: cells[3], Method: topology.Method(cells[1]), Weight: uint32(weight)})
	}
	return nil
}
