package state

import (
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// A table holds services as text. It has a row for each, which ends in ";". Its cells, between
// commas, are the service and then its backends, and the fields of a cell stand between spaces:
//
//	KIND NAME PROTOCOL ADDRESS,NAME ADDRESS WEIGHT METHOD ROUTE,NAME ADDRESS;
//
// Names are escaped as in a URL's query. A backend leaves out its last three fields if the one before has the same.
// An empty row stands for a service that the table cannot hold.
type table struct {
	// Kinds are services without what their rows hold.
	Kinds []render.Service `json:"kinds,omitempty"`
	text  []byte
}

// tableField ends a plan's JSON. The text needs no escapes, so it is put there, and taken out, past the JSON parser.
const tableField = `,"table":"`

func fitsTable(service *render.Service) bool {
	for i := range service.Backends {
		if b := &service.Backends[i]; *b != (render.Backend{Name: b.Name, Address: b.Address, Route: b.Route, Method: b.Method, Weight: b.Weight}) {
			return false
		}
	}
	return service.Frontend.Mark == 0
}

// kindOf returns the index of a service's kind. It looks only at the latest ones, which a fleet's usual few are among.
func (t *table) kindOf(service *render.Service) int {
	const maxSearched = 4
	t.Kinds = append(t.Kinds, *service)
	last := len(t.Kinds) - 1
	kind := &t.Kinds[last]
	kind.Name, kind.Frontend, kind.Backends = "", render.Frontend{}, nil
	for i := last - 1; i >= max(0, last-maxSearched); i-- {
		if reflect.DeepEqual(kind, &t.Kinds[i]) {
			t.Kinds = t.Kinds[:last]
			return i
		}
	}
	return last
}

func (t *table) addRow(service *render.Service) {
	t.text = appendRow(strconv.AppendInt(t.text, int64(t.kindOf(service)), 10), service)
}

// appendRow leaves the kind out.
func appendRow(text []byte, service *render.Service) []byte {
	text = append(append(text, ' '), url.QueryEscape(service.Name)...)
	text = append(append(text, ' '), service.Frontend.Protocol...)
	text = service.Frontend.Address.AppendTo(append(text, ' '))
	previous := &render.Backend{}
	for i := range service.Backends {
		b := &service.Backends[i]
		text = append(append(text, ','), url.QueryEscape(b.Name)...)
		text = b.Address.AppendTo(append(text, ' '))
		if b.Weight != previous.Weight || b.Method != previous.Method || b.Route != previous.Route {
			text = strconv.AppendUint(append(text, ' '), uint64(b.Weight), 10)
			text = append(append(text, ' '), b.Method...)
			text = append(append(text, ' '), url.QueryEscape(b.Route)...)
		}
		previous = b
	}
	return append(text, ';')
}

// readRows fills the empty rows with the other services.
func (t *table) readRows(others []*render.Service) (services []*render.Service, err error) {
	r := &rowReader{}
	for rest := string(t.text); rest != "" && r.err == nil; {
		var row string
		row, rest, _ = strings.Cut(rest, ";")
		if row == "" && len(others) > 0 {
			services, others = append(services, others[0]), others[1:]
			continue
		}
		r.cell, row, _ = strings.Cut(row, ",")
		kind := int(r.number())
		if kind >= len(t.Kinds) {
			return nil, fmt.Errorf("it has no kind %d", kind)
		}
		service := t.Kinds[kind]
		service.Name, service.Frontend.Protocol, service.Frontend.Address = r.name(), topology.Protocol(r.field()), r.address()
		service.Frontend.Family = topology.FamilyOf(service.Frontend.Address.Addr())
		service.Backends = make([]render.Backend, 0, strings.Count(row, ",")+min(1, len(row)))
		for b := (render.Backend{}); row != ""; service.Backends = append(service.Backends, b) {
			r.cell, row, _ = strings.Cut(row, ",")
			b.Name, b.Address = r.name(), r.address()
			if r.cell != "" {
				b.Weight, b.Method, b.Route = r.number(), topology.Method(r.field()), r.name()
			}
		}
		services = append(services, &service)
	}
	return append(services, others...), r.err
}

// rowReader takes fields off a cell, and keeps the first error.
type rowReader struct {
	cell string
	err  error
}

func (r *rowReader) field() (field string) {
	field, r.cell, _ = strings.Cut(r.cell, " ")
	return field
}

func (r *rowReader) name() string {
	name, err := url.QueryUnescape(r.field())
	r.note(err)
	return name
}

func (r *rowReader) number() uint32 {
	number, err := strconv.ParseUint(r.field(), 10, 32)
	r.note(err)
	return uint32(number)
}

func (r *rowReader) address() netip.AddrPort {
	address, err := netip.ParseAddrPort(r.field())
	r.note(err)
	return address
}

func (r *rowReader) note(err error) {
	if r.err == nil {
		r.err = err
	}
}
