package topology

// "vipsmith lock" gives the service a VIP and a VRID from the pool.
services: web: {
	pools: ["main"]
	ports: http: {port: 80, targetPort: 8080}
	check: type: "http"
	// Replies come back to the gateway, whatever the backends' routes are.
	snat: true
	backends: {
		a: address: "10.1.0.11"
		b: address: "10.1.0.12"
	}
}
