package topology

// An automatic VIP in every edge pool, and an IPv6 one in Hangzhou.
services: web: {
	poolSelector: "tier=edge"
	ports: http: {port: 80, targetPort: 8080}
	check: {type: "http", path: "/healthz"}
	backends: {a: address: "10.1.0.1", b: address: "10.1.0.2"}
	perPool: hangzhou: {families: ["ipv4", "ipv6"], backends: c: address: "2001:db8:2::3"}
}

// Clients know this VIP in Hangzhou by heart. Beijing gets an automatic one.
services: dns: {
	poolSelector: "tier=edge"
	vip:          "192.0.2.153"
	ports: {udp: {port: 53, protocol: "udp"}, tcp: port: 53}
	check: type: "dns"
	backends: {a: address: "10.1.1.1", b: address: "10.1.1.2"}
	perPool: beijing: vrid: 53
}

// Other backends on another port of the same VIPs.
services: ntp: {
	vipFrom: "dns"
	ports: ntp: {port: 123, protocol: "udp"}
	check: type: "ping"
	backends: a: address: "10.1.2.1"
}
