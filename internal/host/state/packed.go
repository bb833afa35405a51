package state

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// packedPlan is a plan as it is saved. Encoding each backend as an object would
// take most of the time of a commit, and of a start, so the usual ones are rows.
type packedPlan struct {
	render.HostPlan
	Services []packedService `json:"services"`
	// Gone and SameHeader are set only in a difference, whose Services are those that have changed.
	Gone       []render.Frontend `json:"gone,omitempty"`
	SameHeader bool              `json:"sameHeader,omitzero"`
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

func packService(service *render.Service) packedService {
	packed, usual := packedService{Service: *service}, len(service.Backends) > 0
	for i := range service.Backends {
		usual = usual && needsNoObject(&service.Backends[i])
	}
	if usual {
		packed.Rows, packed.Backends = service.Backends, nil
	}
	return packed
}

func pack(plan *render.HostPlan) *packedPlan {
	packed := &packedPlan{HostPlan: *plan, Services: make([]packedService, len(plan.Services))}
	for i, service := range plan.Services {
		packed.Services[i] = packService(service)
	}
	return packed
}

// packDifference returns nil if the plans differ too much for that to be worth it.
func packDifference(base, plan *render.HostPlan) *packedPlan {
	packed := &packedPlan{SameHeader: model.SameHeader(base, plan)}
	if !packed.SameHeader {
		packed.HostPlan = *plan
	}
	for then, now := range model.Changes(base.Services, plan.Services) {
		if now == nil {
			packed.Gone = append(packed.Gone, then.Frontend)
		} else {
			packed.Services = append(packed.Services, packService(now))
		}
	}
	if (len(packed.Services)+len(packed.Gone)+1)*differenceDivisor > len(plan.Services) {
		return nil
	}
	return packed
}

// unpack lays the plan over its base, which is empty for a whole one.
func (p *packedPlan) unpack(base *render.HostPlan) *render.HostPlan {
	plan, replaced := p.HostPlan, map[render.Frontend]bool{}
	if p.SameHeader {
		plan = *base
	}
	plan.Services = make([]*render.Service, len(p.Services))
	for i, service := range p.Services {
		if service.Rows != nil {
			service.Backends = service.Rows
		}
		plan.Services[i] = new(service.Service)
	}
	if len(base.Services) == 0 {
		return &plan
	}
	for _, frontend := range p.Gone {
		replaced[frontend] = true
	}
	plan.Services = render.MergeServices(base.Services, plan.Services, func(s *render.Service) bool { return replaced[s.Frontend] })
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
