package topology

import (
	"strings"
	"time"
)

// LastWave has the gateways that no other wave selects.
const LastWave = "rest"

// A Wave is the gateways that get a commit together.
type Wave struct {
	Name string
	// Soak is how long they are watched before the next wave starts.
	Soak time.Duration
}

func (r *resolver) resolveWaves() {
	r.refuseNamesThatDifferInCase("waves")
	last := object{r.root.Field("waves", LastWave), waveShape}
	for o := range r.root.each("waves") {
		switch who := subjectOf(o); {
		case o.Name == LastWave && o.has("gatewaySelector"):
			r.found.Errorf(o.At("gatewaySelector"), "%s is the gateways that no other wave selects, so it cannot have a gatewaySelector", who).
				Fix("delete gatewaySelector, or give the wave another name")
		case o.Name == LastWave:
		case strings.EqualFold(o.Name, LastWave):
			r.found.Errorf(o.Position, "%s differs from the last wave, %q, only in letter case", who, LastWave).
				Fix("write %q, or give the wave another name", LastWave)
		case r.require(who, o, "gatewaySelector"):
			r.fillWave(who, o)
		}
	}
	if len(r.root.Field("waves").children()) == 0 {
		return
	}
	r.topology.Waves = append(r.topology.Waves, Wave{LastWave, last.duration("soak")})
	for _, gateway := range r.topology.Gateways {
		if gateway.Wave == "" {
			gateway.Wave = LastWave
		}
	}
}

func (r *resolver) fillWave(who subject, o object) {
	r.topology.Waves = append(r.topology.Waves, Wave{o.Name, o.duration("soak")})
	selected, isEmpty := matches(o.text("gatewaySelector"), r.topology.Gateways, (*Gateway).Labels), true
	for _, gateway := range selected {
		if gateway.Wave == "" {
			gateway.Wave, isEmpty = o.Name, false
		}
	}
	switch {
	case r.only != nil: // its own labels do not count
	case len(selected) == 0:
		r.warnOfNoGateway(who, o)
	case isEmpty:
		r.unserved(o.At("gatewaySelector"), "%s is empty: each gateway that it selects is in an earlier wave, as %q is in %q", who, selected[0].Name, selected[0].Wave).
			Fix("waves run in the order of their names: rename one, or narrow the earlier selector")
	}
}

// KeepWaves puts the gateways in the waves that the fleet gives them. A rollout
// could not know of one that the labels of a host's own layers choose.
func (t *Topology) KeepWaves(fleet *Topology) {
	for _, gateway := range t.Gateways {
		if known := fleet.Gateway(gateway.Name); known != nil {
			gateway.Wave = known.Wave
		}
	}
}
