package topology

services: checkout: {
	poolSelector: "kind=store"
	ports: https: {port: 443, targetPort: 8443}
	check: type: "tcp"
	snat: true
	backends: {a: address: "192.168.1.11", b: address: "192.168.1.12"}

	// The first store is the largest.
	perPool: "store-1": backends: c: address: "192.168.1.13"
}
