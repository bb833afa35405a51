package topology

import "net/netip"

func (r *resolver) resolveRoutes() {
	byPrefix := map[netip.Prefix][]*Route{}
	for o := range r.root.each("routes") {
		who := subjectOf(o)
		if !r.require(who, o, "method") || o.damaged() {
			continue
		}
		prefix := o.prefix("prefix")
		route := &Route{Name: o.Name, Prefix: prefix, Method: Method(o.text("method")), Via: o.address("via"), Source: o.Node}
		if route.Via.IsValid() && route.Method == MethodDrop {
			r.found.Errorf(o.At("via"), `%s drops its backends, so it cannot have a via`, who).
				Note(o.At("method"), "the method is set here").
				Fix("delete via, or choose another method; in a later layer, add replace: true")
			continue
		}
		if o.text("gatewaySelector") != "" {
			route.gateways = map[*Gateway]bool{}
			for _, gateway := range r.selectGateways(nil, o.text("gatewaySelector")) {
				route.gateways[gateway] = true
			}
			if len(route.gateways) == 0 {
				r.warnOfNoGateway(who, o)
			}
			if r.only != nil && !route.gateways[r.only] {
				continue
			}
		}
		if r.prefixIsFree(route, byPrefix[prefix]) {
			byPrefix[prefix] = append(byPrefix[prefix], route)
			r.topology.Routes = append(r.topology.Routes, route)
		}
	}
}

func (r *resolver) warnOfNoGateway(who subject, o object) {
	r.unserved(o.At("gatewaySelector"), "%s: gatewaySelector %s matches no gateway", who, o.Field("gatewaySelector")).
		Fix("correct the selector or the gateways' labels")
}

func (r *resolver) prefixIsFree(route *Route, others []*Route) bool {
	for _, other := range others {
		where, shared := commonGateway(route, other)
		if !shared {
			continue
		}
		prefix := "everything"
		if route.Prefix.IsValid() {
			prefix = route.Prefix.String()
		}
		r.found.Errorf(route.Source.At("prefix"), "routes %q and %q both cover %s on %s", route.Name, other.Name, prefix, where).
			Note(other.Source.At("prefix"), "route %q is defined here", other.Name).
			Fix("to override a route, use its name in a later layer; otherwise narrow one prefix or gatewaySelector")
		return false
	}
	return true
}

// commonGateway names the first gateway on which both routes apply.
func commonGateway(a, b *Route) (string, bool) {
	if a.gateways == nil {
		a, b = b, a
	}
	if a.gateways == nil {
		return "every gateway", true
	}
	first := ""
	for gateway := range a.gateways {
		if (b.gateways == nil || b.gateways[gateway]) && (first == "" || gateway.Name < first) {
			first = gateway.Name
		}
	}
	return "gateway " + quote(first), first != ""
}
