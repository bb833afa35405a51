package topology

clusters: site: {}

// The gateway of highest priority holds the VIPs. The other takes over if it fails.
gateways: {
	"gw-1": {cluster: "site", address: "192.0.2.2", priority: 150}
	"gw-2": {cluster: "site", address: "192.0.2.3"}
}

pools: main: {cluster: "site", addresses: "192.0.2.100..192.0.2.199"}
