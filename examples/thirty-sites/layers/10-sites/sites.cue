package topology

clusters: hub: {}
gateways: hub: {cluster: "hub", address: "192.0.2.1"}

for site, n in _sites {
	clusters: (site): parent: "hub"
	gateways: {
		"\(site)-a": {cluster: site, address: "10.\(n).0.2", priority: 150}
		"\(site)-b": {cluster: site, address: "10.\(n).0.3"}
	}

	// Each site is a segment of its own, so all can use one private subnet.
	pools: (site): {cluster: site, addresses: "192.168.1.200..192.168.1.250", interface: "lan0", labels: kind: "store"}
}
