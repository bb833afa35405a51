package vrrp

import (
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

// Protocol is a speaker with no sockets and no clock, for simulating several hosts on one link.
type Protocol struct{ machine machine }

// A Packet is an advert on its way.
type Packet struct {
	on channel
	packet
}

// Apply sets the routers, whose interfaces and sources must be named.
func (p *Protocol) Apply(now time.Time, routers []Router) {
	var specs []spec
	for _, router := range routers {
		specs = append(specs, spec{Router: router})
	}
	p.machine.configure(now, specs)
}

// Step hears some adverts, and returns those to send, and when it is next due.
func (p *Protocol) Step(now time.Time, heard []Packet) (sent []Packet, due time.Time) {
	for _, advert := range heard {
		p.machine.hear(now, advert.on, advert.packet)
	}
	for _, out := range p.machine.advance(now).adverts {
		out.router.noteSent(now, nil)
		for _, advert := range out.packets {
			sent = append(sent, Packet{out.router.id.channel, advert})
		}
	}
	return sent, p.machine.wakeAt
}

// Pause is Speaker.Pause.
func (p *Protocol) Pause(now time.Time) { p.machine.pause(now) }

// Status is Speaker.Status.
func (p *Protocol) Status() []model.RouterStatus { return p.machine.status() }
