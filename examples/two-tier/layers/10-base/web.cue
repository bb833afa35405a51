package topology

// With no pool, it runs on every gateway.
services: web: {
	vip: "203.0.113.10"
	ports: http: {port: 80, targetPort: 8080}
	backends: {
		a: address: "10.1.0.1"
		b: address: "10.1.0.2"
		c: address: "10.2.0.1"
	}
}
