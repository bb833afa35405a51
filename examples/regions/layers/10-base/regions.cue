package topology

// The gateways share their connections on the private link, so that those survive a failover.
clusters: {hangzhou: syncInterface: "eth1", beijing: syncInterface: "eth1"}

gateways: {
	"hz-1": {cluster: "hangzhou", address: "192.0.2.2", priority: 150}
	"hz-2": {cluster: "hangzhou", address: "192.0.2.3"}
	"bj-1": {cluster: "beijing", address: "198.51.100.2", priority: 150}
	"bj-2": {cluster: "beijing", address: "198.51.100.3"}
}

pools: {
	hangzhou: {cluster: "hangzhou", addresses: "192.0.2.100..192.0.2.199, 2001:db8:1::/64", labels: tier: "edge"}
	beijing: {
		cluster:   "beijing"
		addresses: "198.51.100.64/26"
		labels: tier: "edge"
		// The site's own routers use this VRID.
		vrrp: excludeVRIDs: [1]
	}
}
