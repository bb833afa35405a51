package topology

clusters: dc: {}

gateways: {
	edge: {cluster: "dc", address: "192.0.2.2"}
	"rack-1": {cluster: "dc", address: "192.0.2.11"}
	"rack-2": {cluster: "dc", address: "192.0.2.12"}
}

// The edge sees each rack as one destination: the rack's own balancer.
routes: {
	"rack-1": {prefix: "10.1.0.0/24", method: "dr", via: gateways."rack-1".address, gatewaySelector: "name=edge"}
	"rack-2": {prefix: "10.2.0.0/24", method: "dr", via: gateways."rack-2".address, gatewaySelector: "name=edge"}

	// A gateway leaves out the backends that it has no route for.
	default: method: "drop"
}
